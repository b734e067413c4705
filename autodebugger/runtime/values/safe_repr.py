"""A value on one line, much as `repr` would write it, without running any of the user's code."""

from __future__ import annotations

from typing import Any

from .introspection import (
    BOOKKEEPING,
    LABEL,
    MAPPING,
    SCALAR,
    SEQUENCE,
    TEXT,
    Layout,
    ends_in_a_secret,
    error_arguments,
    layout_of,
    names_a_secret,
    number_text,
    tells_nothing,
    text_of,
)
from .secrets import LEAST_CARD, MARK, Rules, is_card, is_key

_DEPTH = 3
_LEAST = -(10**18)
_PLAIN = frozenset(map(id, (str, int, float, bool, type(None))))
_STR = frozenset([id(str)])
_MOST_PARTS = 100
_BRACKETS = {list: ("[", "]"), tuple: ("(", ")"), set: ("{", "}")}


def safe_repr(obj: Any, rules: Rules | None = None, width: int = 120) -> str:
    """At most `width` characters, redacted if `rules` are given. Never raises."""
    cls = type(obj)
    if cls is str:
        if len(obj) < width and not (rules and (rules.suspicious(obj) or is_key(obj))):
            text = repr(obj)
        else:
            text = _quoted(obj, str, rules, width)
    elif (cls is int and _LEAST < obj < LEAST_CARD) or obj is None or cls is bool or cls is float:
        text = repr(obj)
    else:
        try:
            text = _safe_repr(obj, rules, width, _DEPTH)
        except Exception:
            text = "<unreadable>"
    return text if len(text) <= width else text[: max(width - 1, 0)] + "…"


def parts_of(obj: Any, parts: list[Any], depth: int = _DEPTH) -> bool:
    """Add the immutable values that the text of a small object depends on, or say that we cannot.

    While they are the same objects, its text is the same. Finding them is much the quicker.
    """
    cls = type(obj)
    values: Any = obj
    if cls is not tuple and cls is not list:
        fields, hidden = obj, BOOKKEEPING
        if cls is not dict:
            layout = layout_of(cls)
            if layout.frozen:
                parts.append(obj)
                return True
            if not layout.dict_only:
                return False
            fields, hidden = layout.read_dict(obj), layout.hidden  # type: ignore[misc]
        if type(fields) is not dict or len(fields) > _MOST_PARTS:
            return False
        if not _STR.issuperset(map(id, map(type, fields))):
            return False
        parts += fields
        values = fields.values() if cls is dict else [fields[n] for n in fields if n not in hidden]
    if len(parts) + len(values) > _MOST_PARTS:
        return False
    parts.append(cls)
    for value in values:
        if id(type(value)) in _PLAIN:
            parts.append(value)
        elif not depth or not parts_of(value, parts, depth - 1):
            return False
    parts.append(...)
    return True


def _safe_repr(obj: Any, rules: Rules | None, room: int, depth: int) -> str:
    cls = type(obj)
    if cls is str:
        if len(obj) < room and not (rules and (rules.suspicious(obj) or is_key(obj))):
            return repr(obj)
        return _quoted(obj, str, rules, room)
    if (cls is int and _LEAST < obj < LEAST_CARD) or obj is None or cls is bool or cls is float:
        return repr(obj)
    layout = layout_of(cls)
    kind, base = layout.kind, layout.base
    if kind == SEQUENCE:
        text = _sequence(obj, layout, rules, room, depth)
        if cls is list or cls is tuple or cls is set:
            return text
    elif kind == MAPPING:
        text = _mapping(obj, layout, rules, room, depth)
    elif kind == TEXT:
        text = _quoted(obj, base, rules, room)
    elif kind == SCALAR:
        text = MARK if rules and cls is int and is_card(obj) else number_text(obj, base)
    elif kind == LABEL:
        return _labelled(obj, layout, rules, room)
    else:
        return _object(obj, layout, rules, room, depth)
    bare = cls is dict or cls is bytes or cls is int or cls is complex
    return text if bare else f"{layout.name}({text})"


def _quoted(obj: Any, base: Any, rules: Rules | None, room: int) -> str:
    length = max(room - 3, 8)
    text = text_of(obj, base, length + 400)
    shown = rules.beginning(text, length + 1) if rules else text[: length + 1]
    cut = len(shown) > length or len(text) == length + 400
    shown = shown[:length]
    return (repr(shown) if base is str else repr(shown.encode("latin-1"))) + ("…" if cut else "")


def _labelled(obj: Any, layout: Layout, rules: Rules | None, room: int) -> str:
    assert layout.label
    text = layout.label(obj)
    # To the built-in rules, the colons of a time look worth a search that can find nothing.
    if rules and (rules.has_patterns or "datetime.datetime" not in layout.origins):
        text = (
            rules.beginning(text, max(room, 40)) if rules.suspicious(text) or is_key(text) else text
        )
    text = text[: max(room, 40)]
    if "enum.Enum" in layout.origins:
        return f"{layout.name}.{text}"
    if "builtins.type" in layout.origins:
        return f"<class {text}>"
    if layout.name == "Pattern":
        return f"re.compile({text!r})"
    if layout.name == "range":
        return f"range({text})"
    if f"builtins.{layout.name}" in layout.origins or layout.name == "Match":
        return f"<{layout.name} {text}>"
    return f"{layout.name}({text!r})"


def _sequence(obj: Any, layout: Layout, rules: Rules | None, room: int, depth: int) -> str:
    elements, size = layout.elements(obj, max(room, 3) // 3 + 2 if depth else 0)
    if not size and layout.cls is set:
        return "set()"
    hide = rules and size == len(elements) and ends_in_a_secret(elements, rules)
    parts: list[str] = []
    room -= 8
    for element in elements:
        if hide and len(parts) + 1 == size and not tells_nothing(element):
            text = MARK
        else:
            text = _safe_repr(element, rules, room, depth - 1)
        room -= len(text) + 2
        if room < -8 or (room < 0 and len(parts) + 1 < size):
            parts = parts or [text]
            break
        parts.append(text)
    opening, closing = _BRACKETS.get(layout.base, _BRACKETS[list])
    comma = "," if size == 1 and parts and layout.base is tuple else ""
    return f"{opening}{_joined(parts, size)}{comma}{closing}"


def _mapping(obj: Any, layout: Layout, rules: Rules | None, room: int, depth: int) -> str:
    entries, size = layout.entries(obj, max(room, 0) // 6 + 1 if depth else 0)
    parts: list[str] = []
    room -= 8
    for key, value in entries:
        name = _safe_repr(key, rules, room, depth - 1)
        secret = rules and (
            rules.is_secret(key, value) if type(key) is str else names_a_secret(key, rules)
        )
        if secret and not tells_nothing(value):
            text = f"{name}: {MARK}"
        else:
            text = f"{name}: {_safe_repr(value, rules, room - len(name), depth - 1)}"
        room -= len(text) + 2
        if room < -8 or (room < 0 and len(parts) + 1 < size):
            parts = parts or [text]
            break
        parts.append(text)
    return "{" + _joined(parts, size) + "}"


def _object(obj: Any, layout: Layout, rules: Rules | None, room: int, depth: int) -> str:
    if not depth:
        return f"{layout.name}(…)"
    room -= len(layout.name) + 5
    fields = layout.fields(obj, max(room, 0) // 5 + 1)
    if layout.is_error and error_arguments(obj):
        fields = [("", argument) for argument in error_arguments(obj)[:10]]
    elif layout.is_error:
        del fields[0]
    elif not fields:
        return f"<{layout.name}>"
    parts: list[str] = []
    for name, value in fields:
        if rules and rules.hides(name, value) and not tells_nothing(value):
            text = MARK
        else:
            text = _safe_repr(value, rules, room - len(name), depth - 1)
        room -= len(name) + len(text) + 3
        if room < -5 and parts:
            parts.append("…")
            break
        parts.append(f"{name}={text}" if name else text)
    return f"{layout.name}({', '.join(parts)})"


def _joined(parts: list[str], size: int) -> str:
    if len(parts) < size:
        parts.append(f"…+{size - len(parts)}")
    return ", ".join(parts)
