"""The values that a piece of code spells out."""

import ast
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
