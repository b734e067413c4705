"""Where settings are written: the environment, `.env` and TOML."""

import difflib
import io
import logging
import os
import re
import subprocess
import tomllib
from collections import ChainMap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from autodebugger.errors import InputError
from autodebugger.userfiles import read_text

MAX_BYTES = 2**20
# A `.env` whose variables name each other could otherwise grow without end.
MAX_PARTS, MAX_VALUE = 64, 2**14
PREFIX = "AD_"
ALSO_UNPREFIXED = frozenset(
    {
        "diagnostic_model",
        "skeptic_model",
        "moderator_model",
        "compress_history",
        "prompt_language",
        "tool_approval_required",
    }
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One setting as it was written. `file` is `None` for the environment."""

    name: str
    value: Any
    file: Path | None = None
    template: str = ""
    """What stood in a `.env`, when it had a `${VARIABLE}` to fill in."""

    def __str__(self) -> str:
        key = self.name if self.file and self.file.suffix == ".toml" else variable(self.name)
        return f"{key} in {self.file or 'the environment'}"

    @property
    def is_own(self) -> bool:
        """Whether the user wrote it, rather than whoever made the repo."""
        return self.file is None or (self.file.name == ".env" and _untracked(self.file))


def variable(name: str) -> str:
    return f"{PREFIX}{name.upper()}"


def _variables(names: Collection[str]) -> dict[str, str]:
    """The setting that each variable gives, the prefixed spellings first."""
    bare = {name.upper(): name for name in names if name in ALSO_UNPREFIXED}
    return {variable(name): name for name in names} | bare


def entries(names: Collection[str], repo: Path | None) -> Iterator[Entry]:
    """Every value that is given for one of `names`, strongest first."""
    for spelling, name in _variables(names).items():
        if value := os.environ.get(spelling, "").strip():
            yield Entry(name, value)
    for folder in dict.fromkeys(f.resolve() for f in (Path.cwd(), repo) if f):
        yield from _dotenv(names, folder / ".env")
    if repo:
        yield from _toml(names, repo / "autodebugger.toml")
        yield from _toml(names, repo / "pyproject.toml")


def _dotenv(names: Collection[str], path: Path) -> Iterator[Entry]:
    if not os.path.isfile(path):  # A virtual environment often has this name.
        return
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    try:
        text = read_text(path, "settings file", MAX_BYTES)
    except InputError as error:  # It is mostly the service's file, and may be its secret.
        log.warning("%s Going on without it.", error)
        return
    by_variable = _variables(names)
    values: dict[str, str] = {}
    templates: dict[str, str] = {}
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string
        if line.error and by_variable.keys() & set(re.findall(r"\w+", written.upper())[:2]):
            number = line.original.line + written[: -len(written.lstrip())].count("\n")
            raise InputError(
                f"Line {number} of {path} is not NAME=VALUE.", "Check its = and its quotes."
            )
        if line.key and line.value is not None:
            known = ChainMap(os.environ, values)
            parts = (atom.resolve(known) for atom in parse_variables(line.value))
            value = values[line.key] = "".join(islice(parts, MAX_PARTS))[:MAX_VALUE]
            templates[line.key] = line.value if value != line.value else ""
    for key, value in values.items():
        if key.upper() in by_variable and value.strip():
            yield Entry(by_variable[key.upper()], value.strip(), path, templates[key])


def _toml(names: Collection[str], path: Path) -> Iterator[Entry]:
    if not os.path.isfile(path):
        return
    shared = path.name == "pyproject.toml"
    text = read_text(path, "settings file", MAX_BYTES)
    if shared and "autodebugger" not in text:
        return
    try:
        table: Any = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct it.") from error
    for key in ("tool", "autodebugger"):
        if isinstance(table, dict):
            table = table.get(key, {} if shared else table)
    if not isinstance(table, dict):
        raise InputError(f"The settings in {path} are not a table.", "Use [tool.autodebugger].")
    for key, value in table.items():
        name = key.lower().replace("-", "_").removeprefix(PREFIX.lower())
        if name not in names:
            near = difflib.get_close_matches(name, names, 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            log.warning("%s has an unknown setting, %r.%s", path, key, hint)
        elif value != "":
            yield Entry(name, value, path)


def _untracked(path: Path) -> bool:
    """A file that git does not track did not come with a clone."""
    folder = path.parent
    if not any((above / ".git").exists() for above in (folder, *folder.parents)):
        return True
    argv = ["git", "-c", "core.fsmonitor=false", "ls-files", "--", f":(icase){path.name}"]
    try:
        listed = subprocess.run(argv, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError:
        return False
    return listed.returncode == 0 and not listed.stdout
