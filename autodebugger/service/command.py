"""How a running Python process was started."""

import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from autodebugger.errors import UnreachableError
from autodebugger.service.launch import VARIABLE, own_environment
from autodebugger.service.retitled import may_be_retitled, original_command

_PYTHON = re.compile(r"python[\d.]*[dtw]*(\.exe)?( \(deleted\))?", re.IGNORECASE)
# What servers set for themselves. A new instance that found these would think itself a child.
_SET_BY_SERVERS = ("SERVER_SOFTWARE", "GUNICORN_PID", "GUNICORN_FD")


@dataclass(frozen=True)
class Invocation:
    """`argv` begins with the interpreter's whole path, inside its virtual environment."""

    argv: tuple[str, ...]
    env: dict[str, str]
    cwd: Path


def is_python(process: psutil.Process) -> bool:
    return bool(_PYTHON.fullmatch(Path(process.exe()).name))


def command_of(process: psutil.Process) -> Invocation:
    words, env = process.cmdline(), process.environ()
    if not (words and _PYTHON.fullmatch(Path(words[0]).name)) and may_be_retitled(process.pid):
        words, env = _before_the_title(process, env)
    if not words:
        raise psutil.NoSuchProcess(process.pid)
    cwd = _starting_folder(words, Path(process.cwd()))
    python = _interpreter(words[0], cwd, env, Path(process.exe()))
    own = {name: value for name, value in env.items() if name not in _SET_BY_SERVERS}
    return Invocation((str(python), *words[1:]), own_environment(own), cwd)


def _before_the_title(
    process: psutil.Process, env: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    if found := original_command(process.pid):
        return found
    with suppress(KeyError, ValueError):
        words = _through_shebang(json.loads(env[VARIABLE])["command"], process, env)
        if _PYTHON.fullmatch(Path(words[0]).name):
            return words, env
    raise UnreachableError(
        f"Process {process.pid} has renamed itself, and the system does not let us read how it "
        "was started.",
        "Start the server itself, with no wrapper between: autodebugger run -- COMMAND",
    )


def _through_shebang(words: list[str], process: psutil.Process, env: dict[str, str]) -> list[str]:
    """The command that the kernel makes of one that names a script."""
    program = Path(process.cwd(), shutil.which(words[0], path=env.get("PATH")) or words[0])
    with suppress(OSError), program.open("rb") as file:
        if (head := file.readline(4096)).startswith(b"#!"):
            named = [
                word for word in head[2:].decode().split() if _PYTHON.fullmatch(Path(word).name)
            ]
            return [*named, str(program), *words[1:]]
    return words


def _starting_folder(words: list[str], cwd: Path) -> Path:
    """Undo gunicorn's relative `--chdir`, so that the command works again from here."""
    spelled = [part for word in words for part in word.split("=", 1)]
    if "--chdir" in spelled[:-1]:
        parts = Path(spelled[spelled.index("--chdir") + 1]).parts
        if parts and len(parts) < len(cwd.parts) and cwd.parts[-len(parts) :] == parts:
            return cwd.parents[len(parts) - 1]
    return cwd


def _interpreter(typed: str, cwd: Path, env: dict[str, str], real: Path) -> Path:
    """`real` is past the symlink that makes a virtual environment, so prefer what was typed."""
    if launcher := env.get("__PYVENV_LAUNCHER__"):
        return Path(launcher)
    found = shutil.which(typed, path=env.get("PATH")) if Path(typed).name == typed else typed
    # A process that changed its folder has left a relative path behind, usually further up.
    for folder in (cwd, *cwd.parents):
        if (started := folder / (found or typed)).is_file():
            return started
    return real
