"""Values as Python source, laid out so that a formatter in a commit hook leaves them alone."""

import math
from collections.abc import Sequence
from typing import Any

WIDTH = 79


class Verbatim(str):
    """Source that goes in as it is."""


def spell(value: Any, indent: int = 0, used: int = 0) -> str:
    """`value` as an expression that begins `used` columns after an indent of `indent`."""
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, dict):
        return _bracketed("{", [(f"{spell(k)}: ", v) for k, v in value.items()], "}", indent, used)
    if isinstance(value, list):
        return _bracketed("[", [("", item) for item in value], "]", indent, used)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str | bytes):
        return _quoted(value)
    return repr(value).replace("e+", "e")


def call(name: str, arguments: Sequence[tuple[str, Any]], indent: int, used: int = 0) -> str:
    """A call, whose arguments each have a prefix: empty, or a keyword and `=`."""
    return _bracketed(f"{name}(", arguments, ")", indent, used)


def _bracketed(
    opening: str, items: Sequence[tuple[str, Any]], closing: str, indent: int, used: int
) -> str:
    inner = indent + 4
    parts = [prefix + spell(value, inner, len(prefix) + 1) for prefix, value in items]
    flat = f"{opening}{', '.join(parts)}{closing}"
    if not parts or (indent + used + len(flat) <= WIDTH and "\n" not in flat):
        return flat
    lines = "".join(f"{' ' * inner}{part},\n" for part in parts)
    return f"{opening}\n{lines}{' ' * indent}{closing}"


def _quoted(text: str | bytes) -> str:
    shown = repr(text)
    prefix, quote, body = shown[: shown.index(shown[-1])], shown[-1], shown[:-1]
    body = body[len(prefix) + 1 :]
    if quote == "'" and '"' not in body:
        return f'{prefix}"{body}"'
    return shown
