"""How a running Python process was started."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

_PYTHON = re.compile(r"python[\d.]*[dtw]*(\.exe)?( \(deleted\))?", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    """`argv` begins with the interpreter's whole path, inside its virtual environment."""

    argv: tuple[str, ...]
    env: dict[str, str]


def is_python(process: psutil.Process) -> bool:
    return bool(_PYTHON.fullmatch(Path(process.exe()).name))


def command_of(process: psutil.Process) -> Command:
    words, env = process.cmdline(), process.environ()
    return Command((str(_interpreter(process, words[0], env)), *words[1:]), env)


def _interpreter(process: psutil.Process, typed: str, env: dict[str, str]) -> Path:
    """`exe()` is past the symlink that makes a virtual environment, so prefer what was typed."""
    real, cwd = Path(process.exe()), Path(process.cwd())
    found = shutil.which(typed, path=env.get("PATH")) if Path(typed).name == typed else typed
    started = cwd / (found or typed)
    return started if started.is_file() else real
