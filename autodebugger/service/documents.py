"""Reading a JSON or YAML file into JSON data."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from autodebugger.errors import InputError
from autodebugger.userfiles import read_text

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_YAML_CHARACTERS = 2**20


class _Loader(yaml.SafeLoader):
    """Reads plain scalars as JSON would, so that `no`, `12:30`, `007` and dates stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _unique([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None
    )


def read_document(path: Path, what: str) -> Any:
    """Return the data of a JSON or YAML file. `what` names the file in errors."""
    text = read_text(path, what)
    if fenced := re.fullmatch(r"\s*+```\w*(\n.*)```\s*+", text, re.DOTALL):
        text = fenced[1]  # Pasted from a chat or a ticket.
    if not text.strip():
        raise InputError(f"The {what} {path} is empty.")
    suffix = path.suffix.lower()
    as_json = suffix == ".json" or (suffix not in (".yaml", ".yml") and text.lstrip()[0] in "{[")
    try:
        if as_json:
            return _bounded(json.loads(text, object_pairs_hook=_unique))
        if len(text) > MAX_YAML_CHARACTERS:
            raise ValueError("it is larger than 1 MB, the limit for YAML")
        return _bounded(yaml.load(text, _Loader))
    except json.JSONDecodeError as error:
        reason = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        reason = f"{place}{error.problem}"
    except RecursionError:
        reason = f"it nests deeper than {MAX_DEPTH} levels"
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
    raise InputError(
        f"Cannot read the {what} {path} as {'JSON' if as_json else 'YAML'}: {reason}.",
        "Correct it and try again.",
    )


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice in one mapping")
        mapping[key] = value
    return mapping


def _bounded(data: Any) -> Any:
    """Refuse what is not JSON data, or too much of it: YAML's aliases multiply, and can loop."""
    level, count = [data], 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list):
                below += value.values() if isinstance(value, dict) else value
            elif not isinstance(value, str | int | float | None):
                raise ValueError(f"it holds a {type(value).__name__}, which JSON cannot")
            count += 1 + (len(value) // 32 if isinstance(value, str) else 0)
            if count + len(below) > MAX_VALUES:
                raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        if not below:
            return data
        level = below
    raise RecursionError
