"""The values that a piece of code spells out."""

import ast
import difflib
from collections.abc import Iterable, Iterator
from typing import Any

# Honest fixes are full of these: bases, and the units of time, angle and size.
_EVERYDAY_NUMBERS = frozenset({10, 12, 16, 24, 60, 100, 255, 256, 360, 365, 1000, 1024, 3600, 0.5})


def worth_noticing(value: object) -> bool:
    """Whether a value is too particular to be in both a patch and a request by chance."""
    if isinstance(value, str):
        return sum(map(str.isalnum, value)) >= 2 and len(value) >= 3
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value not in _EVERYDAY_NUMBERS and value not in range(-2, 3)
    return False


def literals(nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.expr, object]]:
    """Each text and number in `nodes`, with pieces such as `"a" + "b"` put together."""
    for node in nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue  # A docstring.
        value = literal_data(node)
        if isinstance(node, ast.expr) and isinstance(value, str | int | float):
            yield node, value
        else:
            yield from literals(ast.iter_child_nodes(node))


def corrected(old: list[ast.stmt], new: list[ast.stmt]) -> set[object]:
    """The literals that mend what was a literal already: a spelling, a setting, or a table."""
    before, after = ({value for _, value in literals(side)} for side in (old, new))
    lost = [value for value in before - after if isinstance(value, str)]
    found: set[object] = {
        value
        for value in after - before
        if isinstance(value, str) and difflib.get_close_matches(value, lost, 1, 0.7)
    }
    settings = {_target(statement) for statement in old} - {""}
    found.update(v for s in new if _target(s) in settings for _, v in literals([s]))
    tables = [entries for _, entries in _tables(old) if len(entries) > 1]
    for node, entries in _tables(new):
        if entries not in tables and any(table < entries for table in tables):
            found.update(value for _, value in literals([node]))
    return found


def _target(statement: ast.stmt) -> str:
    """The name that a statement sets to a literal; empty for any other statement."""
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name)], value=value)
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
        ) if literal_data(value) not in (..., None, [], {}):
            return name
    return ""


def _tables(statements: list[ast.stmt]) -> Iterator[tuple[ast.AST, set[str]]]:
    for node in (n for statement in statements for n in ast.walk(statement)):
        if isinstance(node, ast.Dict | ast.List | ast.Set | ast.Tuple):
            data = literal_data(node)
            if data is not ...:
                yield node, set(map(repr, data.items() if isinstance(data, dict) else data))


def literal_data(node: ast.AST) -> Any:
    """The JSON data that an expression always gives, or `...` when it depends on anything."""
    match node:
        case ast.Constant(value=bytes(value)):
            return value.decode(errors="replace")
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value) | float(value))):
            return -value
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()):
            return _folded(node.op, literal_data(node.left), literal_data(node.right))
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            values = [literal_data(item) for item in items]
            return ... if ... in values else values
        case ast.Dict(keys=keys, values=items):
            names = [literal_data(key) if key else ... for key in keys]
            return _mapping(names, items)
        case ast.Call(args=[], keywords=[_, *_] as named):
            return _mapping([each.arg for each in named], [each.value for each in named])
    return ...


def _mapping(names: list[Any], items: list[ast.expr]) -> Any:
    values = [literal_data(item) for item in items]
    if ... in values or not all(isinstance(name, str) for name in names):
        return ...
    return dict(zip(names, values, strict=True))


def _folded(operator: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str) and isinstance(operator, ast.Add):
        return left + right
    if isinstance(left, int | float) and isinstance(right, int | float):
        if isinstance(operator, ast.Mult):
            return left * right
        return left + right if isinstance(operator, ast.Add) else left - right
    return ...
