"""Where settings are written: the environment, `.env` and TOML."""

import difflib
import io
import logging
import os
import re
import tomllib
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, create_model
from pydantic_settings import BaseSettings, EnvSettingsSource

from autodebugger.support.errors import InputError, UnreachableError, refuse_newer
from autodebugger.support.git import listed_files, working_tree
from autodebugger.support.userfiles import read_text

FORMAT = 1
MAX_BYTES = 2**20
MAX_VALUE = 2**16
MAX_FILLED_IN = 64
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

_WINDOWS_EXPORT = re.compile(r"^[ \t]*(?:set[ \t]+|\$env:)", re.I | re.M)
_FIRST_WORD = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)", re.M)
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u00ab"
_EATEN_BACKSLASH = re.compile(r"\A(?:[A-Za-z]:.*?|\.\.?)[\a\b\t\n\v\f\r]")
"""What is left of a path such as `C:\\tools\\new` that stood in double quotes."""
_USE_SINGLE_QUOTES = "Put a path with backslashes in single quotes."

log = logging.getLogger(__name__)


class _Variables(BaseSettings, case_sensitive=True, defer_build=True):
    pass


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

    def check_spelling(self) -> None:
        """Refuse what would be read as something other than was meant."""
        for text in self.value if isinstance(self.value, list) else [self.value]:
            if not isinstance(text, str):
                continue
            if len(text) > MAX_VALUE:
                raise InputError(f"{self} is longer than {MAX_VALUE:,} characters.")
            if text.startswith(tuple(_CURLY_QUOTES)):
                raise InputError(f"{self} is in typographic quotes.", 'Use " or none.')
            if _EATEN_BACKSLASH.match(text):
                raise InputError(
                    f"{self} has a backslash that was read as an escape.", _USE_SINGLE_QUOTES
                )


def variable(name: str) -> str:
    return f"{PREFIX}{name.upper()}"


def entries(names: Collection[str], repo: Path | None) -> Iterator[Entry]:
    """Every value that is given for one of `names`, strongest first."""
    for name, value in _given(os.environ, names).items():
        yield Entry(name, value)
    for folder in dict.fromkeys(f.resolve() for f in (Path.cwd(), repo) if f):
        yield from _dotenv(names, folder / ".env")
    if repo:
        yield from _toml(names, repo / "autodebugger.toml")
        yield from _toml(names, repo / "pyproject.toml")


def _spellings(name: str) -> list[str]:
    return [variable(name), name.upper()] if name in ALSO_UNPREFIXED else [variable(name)]


@cache
def _schema(names: tuple[str, ...]) -> type[BaseSettings]:
    """The settings as mere text: each is validated once it is known which source gives it."""
    fields: dict[str, Any] = {
        name: (str, Field("", validation_alias=AliasChoices(*_spellings(name)))) for name in names
    }
    return create_model("Variables", __base__=_Variables, **fields)


def _given(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The settings among some variables. An empty one counts as not given."""
    source = EnvSettingsSource(_schema(tuple(names)))
    source.env_vars = {key: value.strip() for key, value in variables.items() if value.strip()}
    return {key.removeprefix(PREFIX).lower(): value for key, value in source().items()}


def _dotenv(names: Collection[str], path: Path) -> Iterator[Entry]:
    if not os.path.isfile(path):  # A virtual environment often has this name.
        return
    try:
        text = read_text(path, "settings file", MAX_BYTES)
    except InputError as error:  # It is mostly the service's file, and may be its secret.
        log.warning("%s Going on without it.", error)
        return
    ours = [spelling for name in names for spelling in _spellings(name)]
    filled, written = _assignments(text, path, ours)
    templates = _given(written, names)
    for name, value in _given(filled, names).items():
        yield Entry(name, value, path, templates[name] if templates[name] != value else "")
    for key in filled:
        # Active Directory's variables begin with AD_ too, so only a near miss is remarked on.
        if key.startswith(PREFIX) and key not in ours:
            for near in difflib.get_close_matches(key, ours, 1, cutoff=0.87):
                log.warning("%s has an unknown setting, %s. Did you mean %s?", path, key, near)


def _assignments(
    text: str, path: Path, ours: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """By the name in upper case: the last value, filled in and as it was written."""
    from dotenv.parser import parse_stream  # Most folders have no `.env`.
    from dotenv.variables import parse_variables

    # PowerShell's `>>` appends UTF-16 to any file, and `cat a b` leaves a mark in the middle.
    text = _WINDOWS_EXPORT.sub("", re.sub("[\0\ufeff]", "", text))
    room = 4 * MAX_BYTES
    values: dict[str, str] = {}
    filled: dict[str, str] = {}
    templates: dict[str, str] = {}
    for line in parse_stream(io.StringIO(text)):
        if line.error:
            # A quote that is left open takes the next lines with it.
            written, number = line.original.string, line.original.line
            if any(word.upper() in ours for word in _FIRST_WORD.findall(written)):
                number += written[: -len(written.lstrip())].count("\n")
                raise InputError(
                    f"Line {number} of {path} is not NAME=VALUE.", "Check its = and its quotes."
                )
        elif line.value and line.value.count("${") > MAX_FILLED_IN:
            if str(line.key).upper() in ours:  # dotenv's search for them takes quadratic time.
                raise InputError(f"{line.key} in {path} names more than {MAX_FILLED_IN} variables.")
        elif line.key and line.value is not None:
            known, value = ChainMap(os.environ, values), ""
            for atom in parse_variables(line.value):
                value += atom.resolve(known)[: MAX_VALUE + 1 - len(value)]
            if (room := room - len(value)) < 0:
                raise InputError(f"The variables of {path} are larger than 4 MB once filled in.")
            values[line.key] = value
            filled[line.key.upper()], templates[line.key.upper()] = value, line.value
    return filled, templates


def _toml(names: Collection[str], path: Path) -> Iterator[Entry]:
    for key, value in _table(path).items():
        name = key.lower().replace("-", "_").removeprefix(PREFIX.lower())
        if name == "format":
            refuse_newer({"format": value}, FORMAT, str(path))
        elif name not in names:
            near = difflib.get_close_matches(name, names, 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            log.warning("%s has an unknown setting, %r.%s", path, key[:80], hint)
        elif value != "":
            yield Entry(name, value, path)


def _table(path: Path) -> dict[str, Any]:
    """Our keys in a TOML file. In our own file they need no heading."""
    shared = path.name == "pyproject.toml"
    text = read_text(path, "settings file", MAX_BYTES) if os.path.isfile(path) else ""
    if shared and "autodebugger" not in text.lower():
        return {}
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        escapes = re.search("hex value|Unescaped '.'", str(error))
        advice = _USE_SINGLE_QUOTES if escapes else "Correct it."
        raise InputError(f"{path} is not valid TOML: {error}.", advice) from error
    for heading in ("tool", "autodebugger"):
        key = next((key for key in table if key.lower() == heading), heading)
        inner = table.pop(key, {})
        if not isinstance(inner, dict):
            raise InputError(f"The settings in {path} are not a table.", "Use [tool.autodebugger].")
        table = inner if shared else table | inner
    return table


def _untracked(path: Path) -> bool:
    """A file that git does not track did not come with a clone."""
    if not working_tree(path.parent):
        return True
    try:
        return not listed_files(path.parent, "--", f":(icase){path.name}")
    except UnreachableError:
        return False
