"""The syntax trees that libraries such as typeguard and beartype compile in place of the source.

Our layers go on top of the library's tree, so a rewritten function keeps the library's checks.
Nodes that the library added are marked `injected`, and report nothing.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ONLY_AST = 0x400


class _Caught(BaseException):
    """Carries a tree out of the loader that was about to compile it."""


def transforms(loader: Any) -> bool:
    """Whether this is an import hook's loader, which compiles modules in a way of its own."""
    cls = type(loader)
    usual = SourceFileLoader.source_to_code
    return issubclass(cls, SourceFileLoader) and cls.source_to_code is not usual


def loaders_tree(loader: Any, source: bytes, plain: Any, filename: str) -> Any:
    """What the loader makes of `source`, whose own tree is `plain`. `None` if it shows no tree.

    A copy of its method runs with a `compile` of ours, so no other thread sees a difference.
    """

    def catch(tree: Any, name: str, mode: str, flags: int = 0, *more: Any, **named: Any) -> Any:
        if flags & ONLY_AST:
            return compile(tree, name, mode, flags, *more, **named)
        raise _Caught(tree)

    bound = loader.source_to_code
    method = getattr(bound, "__func__", bound)
    if type(method) is not FunctionType:
        return None
    names = {**method.__globals__, "compile": catch}
    copy = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
    copy.__kwdefaults__ = method.__kwdefaults__
    try:
        with suppress(Exception):
            copy(*([] if method is bound else [bound.__self__]), source, filename)
    except _Caught as caught:
        if type(caught.args[0]) is type(plain):
            return _marked(caught.args[0], _keys(plain))
    return None


def has_typeguard() -> bool:
    return "typeguard._transformer" in sys.modules


def typechecked(tree: Any, qualname: str, line: int) -> Any:
    """Do to `tree` what `@typechecked` does for one function, and return that function's node."""
    path = [part for part in qualname.split(".") if part != "<locals>"]
    transformer = sys.modules["typeguard._transformer"].TypeguardTransformer(path, line)
    known = _keys(tree)
    transformer.visit(tree)
    return transformer.target_node and _marked(transformer.target_node, known)


def _key(node: Any) -> tuple[Any, ...]:
    """A library gives its nodes the place of a neighbour, so the kind and the name count too."""
    span = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
    named = getattr(node, "func", node)
    return type(node), span, getattr(named, "id", None), getattr(named, "attr", None)


def _nodes(tree: Any) -> list[Any]:
    import ast

    return [node for node in ast.walk(tree) if isinstance(node, (ast.stmt, ast.expr))]


def _keys(tree: Any) -> set[tuple[Any, ...]]:
    return set(map(_key, _nodes(tree)))


def _marked(tree: Any, known: set[tuple[Any, ...]]) -> Any:
    import ast

    for node in _nodes(ast.fix_missing_locations(tree)):
        if _key(node) not in known:
            node.injected = node.recompiled = True
    return tree
