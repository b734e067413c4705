"""Datadog's expression trees, written as the Python that a probe evaluates."""

from __future__ import annotations

from typing import Any

_FORMS = {
    "not": "(not {0})",
    "isEmpty": "(len({0}) == 0)",
    "len": "len({0})",
    "count": "len({0})",
    "and": "({0} and {1})",
    "or": "({0} or {1})",
    "eq": "({0} == {1})",
    "ne": "({0} != {1})",
    "gt": "({0} > {1})",
    "ge": "({0} >= {1})",
    "lt": "({0} < {1})",
    "le": "({0} <= {1})",
    "contains": "({1} in {0})",
    "startsWith": "{0}.startswith({1})",
    "endsWith": "{0}.endswith({1})",
    "index": "{0}[{1}]",
    "substring": "{0}[{1}:{2}]",
}
_COUNTING = ("len", "count", "isEmpty")
_AT_EXIT = ("@return", "@exception", "@duration")
_IN_A_LOOP = {"@it": "_item_", "@key": "_item_", "@value": "_value_"}


def expression(tree: Any, counted: bool = False) -> str:
    """Raises ValueError, which names the operator that has no equal here."""
    if tree is None or isinstance(tree, (str, int, float)):
        return repr(tree)
    if not isinstance(tree, dict) or len(tree) != 1:
        raise ValueError("each part must be a constant, or an object with one operator")
    [(operator, given)] = tree.items()
    operands = given if isinstance(given, list) else [given]
    count = len(operands)
    if operator == "ref" and isinstance(given, str):
        return _IN_A_LOOP.get(given) or (given if given in _AT_EXIT else _name(given))
    if operator == "getmember" and count == 2:
        return f"{expression(operands[0])}.{_name(operands[1])}"
    # A filter keeps the type of its collection there, so only its size is the same here.
    if count == 2 and (operator in ("any", "all") or (operator == "filter" and counted)):
        collection, test = map(expression, operands)
        loop = f"_item_, _value_ in {collection}.items()"
        loop = loop if _reads_a_value(operands[1]) else f"_item_ in {collection}"
        if operator == "filter":
            return f"[_item_ for {loop} if {test}]"
        return f"{operator}({test} for {loop})"
    if operator in _FORMS and count == _FORMS[operator].count("{"):
        return _FORMS[operator].format(*(expression(o, operator in _COUNTING) for o in operands))
    raise ValueError(f"Datadog's {operator[:40]!r} is not supported in this form")


def template(segments: list[Any]) -> str:
    return "".join(map(_segment, segments))


def _segment(segment: Any) -> str:
    if isinstance(segment, dict) and isinstance(text := segment.get("str"), str):
        return text.replace("{", "{{").replace("}", "}}")
    if isinstance(segment, dict) and "json" in segment:
        return f"{{{expression(segment['json'])}}}"
    raise ValueError("each segment needs a `str` or a `json`")


def _name(name: Any) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"{str(name)[:40]!r} is not a name")
    return name


def _reads_a_value(tree: Any) -> bool:
    if isinstance(tree, dict):
        return tree == {"ref": "@value"} or any(map(_reads_a_value, tree.values()))
    return isinstance(tree, list) and any(map(_reads_a_value, tree))
