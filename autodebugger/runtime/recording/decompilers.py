"""Hooks that keep a recorded request's lambdas and generator expressions fit to be decompiled.

An ORM such as Pony turns their bytecode into SQL. So each is compiled twice, with and without
reports, and these hooks decide which one a library sees.
"""

from __future__ import annotations

import builtins
import sys
from types import FunctionType
from typing import Any

from ..rewrite import heap, originals
from ..values.introspection import mro_of, namespace_of

LAMBDA, ITER, HOLD, TAKE = (
    f"__autodebugger_{name}__" for name in ("lambda", "iter", "hold", "take")
)

_caller = sys._getframe
_held: dict[int, Any] = {}


def _lambda(reporting: FunctionType, plain: FunctionType) -> FunctionType:
    code = heap.code_of(reporting)
    if originals.original_of(code) is code:
        originals.remember(code, heap.code_of(plain))
    return reporting


def _hold(iterator: Any) -> bool:
    """Keep a generator expression's first iterator, and tell whether the expression may report.

    A generator shows its code through its frame, which cannot be masked. But a library that
    translates it has to find its table in there, so it supplies an iterator of its own class.
    """
    _held[id(_caller(1))] = iterator
    for cls in mro_of(type(iterator)):
        if type(step := namespace_of(cls).get("__next__")) is FunctionType:
            return heap.is_ours_or_pythons(heap.code_of(step).co_filename)
    return True


class _Take:
    """Gives the held iterator without calling its `__iter__`, as the plain expression would."""

    def __init__(self) -> None:
        self._iterator = _held.pop(id(_caller(1)))

    def __iter__(self) -> Any:
        return self._iterator


def install_hooks() -> None:
    vars(builtins).update({LAMBDA: _lambda, ITER: iter, HOLD: _hold, TAKE: _Take})
