"""Reading a JSON or YAML file into JSON data."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from autodebugger.support.errors import InputError
from autodebugger.support.userfiles import read_text

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_YAML_CHARACTERS = 2**20

_YAML_SLIPS = {r"\t": "YAML is indented with spaces, not tabs"}
_JSON_SLIPS = {
    r"//|/\*|#": "JSON has no comments",
    r"['\u2018\u201c]": "JSON takes straight double quotes",
    r",?\s*[}\]]": "look for a comma before the closing bracket",
    r"\xa0": "that is a no-break space",
}
_TOO_DEEP = f"it nests deeper than {MAX_DEPTH} levels"
_TOO_MANY = f"it holds more than {MAX_VALUES:,} values"


class _Decimal(float):
    """A number that stays `1.50` where text is wanted, as in a header."""

    written: str

    def __str__(self) -> str:
        return self.written


class _JsonLoader(yaml.SafeLoader):
    """Reads plain scalars as JSON would, so that `no`, `12:30`, `007` and dates stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    _merged = 0

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _unique([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Each `<<` copies, so a few lines could fill the memory before anything is counted."""
        super().flatten_mapping(node)
        self._merged += len(node.value)
        if self._merged > MAX_VALUES:
            raise ValueError(_TOO_MANY)

    def construct_decimal(self, node: yaml.ScalarNode) -> _Decimal:
        number = _Decimal(node.value)
        number.written = node.value
        return number


_JsonLoader.add_constructor("tag:yaml.org,2002:float", _JsonLoader.construct_decimal)
# That gave the loader a table of its own, where the types that JSON lacks can go.
for _tag in ("binary", "timestamp", "set", "omap", "pairs"):
    del _JsonLoader.yaml_constructors[f"tag:yaml.org,2002:{_tag}"]
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _JsonLoader.add_implicit_resolver(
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
        return _parse_json(text) if as_json else parse_yaml(text)
    except ValueError as error:
        raise InputError(
            f"Cannot read the {what} {path} as {'JSON' if as_json else 'YAML'}: {error}.",
            "Correct it and try again.",
        ) from error


def parse_yaml(text: str) -> Any:
    """Return JSON data, or raise a `ValueError` that says where and what the fault is."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise ValueError(f"it is larger than {MAX_YAML_CHARACTERS // 2**20} MB, the limit for YAML")
    # As a web page or a chat pastes it. YAML would take it for a letter.
    if odd := re.search(r"(?m)^[ -]*+(?:[\w-]++:)?\xa0", text):
        raise ValueError(_fault_at(text, odd.end() - 1, "a no-break space stands for a space", {}))
    try:
        return _bounded(yaml.load(text, _JsonLoader))
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            fault = _fault_at(text, error.problem_mark.index, f"{error.problem}", _YAML_SLIPS)
            raise ValueError(fault) from error
        raise ValueError(str(error).splitlines()[0]) from error
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    except (LookupError, TypeError) as error:
        raise ValueError("a value does not fit its `!!` tag") from error


def _parse_json(text: str) -> Any:
    try:
        return _bounded(json.loads(text, object_pairs_hook=_unique))
    except json.JSONDecodeError as error:
        raise ValueError(_fault_at(text, error.pos, error.msg, _JSON_SLIPS)) from error
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error


def _fault_at(text: str, position: int, said: str, slips: dict[str, str]) -> str:
    """What the parser said, with the usual slip that stands where it stopped."""
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    rest = text[position : position + 100]
    slip = next((f" ({slip})" for start, slip in slips.items() if re.match(start, rest)), "")
    return f"line {line}, column {column}: {said}{slip}"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice in one mapping")
        mapping[key] = value
    return mapping


def _bounded(data: Any) -> Any:
    """Refuse too much data: YAML's aliases multiply, and can loop."""
    level, count = [data], 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list):
                below += value.values() if isinstance(value, dict) else value
            count += 1 + (len(value) // 32 if isinstance(value, str) else 0)
            if count + len(below) > MAX_VALUES:
                raise ValueError(_TOO_MANY)
        if not below:
            return data
        level = below
    raise ValueError(_TOO_DEEP)
