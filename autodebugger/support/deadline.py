"""The one deadline of the work in hand. Whatever waits or loops for long calls `check`."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

CLOSING_SHARE = 0.1
"""Of a budget, what is kept for ending the replicas and writing the report."""


class OutOfTime(Exception):
    """No `AutoDebuggerError`, so that nothing takes it for a fault of the service or a replica."""

    def __init__(self) -> None:
        super().__init__("The budget ran out.")


@dataclass
class _Deadline:
    at: float


_deadlines: ContextVar[tuple[_Deadline, ...]] = ContextVar("deadlines", default=())


def left() -> float:
    """The seconds that remain: infinite with no deadline, and never negative."""
    end = min((each.at for each in _deadlines.get()), default=math.inf)
    return max(0.0, end - time.monotonic())


def check() -> None:
    if not left():
        raise OutOfTime


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """An earlier deadline from outside the block still holds."""
    with _set((*_deadlines.get(), _Deadline(time.monotonic() + seconds))):
        yield


@contextmanager
def lifted() -> Iterator[None]:
    """For work that is worthless unless it is finished. Its time still counts."""
    with _set(()):
        yield


@contextmanager
def paused() -> Iterator[None]:
    """The block's time does not count, as while a person thinks."""
    began = time.monotonic()
    try:
        yield
    finally:
        for each in _deadlines.get():
            each.at += time.monotonic() - began


def carried(work: Callable[P, T]) -> Callable[P, T]:
    """`work`, with the caller's deadline in whichever thread runs it."""
    deadlines = _deadlines.get()

    def run(*arguments: P.args, **named: P.kwargs) -> T:
        with _set(deadlines):
            return work(*arguments, **named)

    return run


def checking(work: Callable[P, T]) -> Callable[P, T]:
    """`work`, with a `check` before each call: for a library's loop, such as `copytree`'s."""

    def run(*arguments: P.args, **named: P.kwargs) -> T:
        check()
        return work(*arguments, **named)

    return run


@contextmanager
def _set(deadlines: tuple[_Deadline, ...]) -> Iterator[None]:
    token = _deadlines.set(deadlines)
    try:
        yield
    finally:
        _deadlines.reset(token)
