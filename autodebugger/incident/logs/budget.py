"""How much of the logs an investigation can afford to read, and until when."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from autodebugger.incident.logs.parsing import parse
from autodebugger.incident.logs.parts import Part, glimpse, size_of
from autodebugger.incident.times import Clock

BYTES_A_SECOND = 10**6
"""The most, for each second of a budget."""
LEAST_BYTES = 2 * 10**6

_SHARE = 0.2
"""Of a budget, for taking the records apart once. They are read several times, and grouped too."""
_TRIAL_SECONDS = 0.5
_NOT_WORTH_A_TRIAL = 0.1


@dataclass
class _Budget:
    seconds: float
    bytes_a_second: float | None = None
    """Measured once, so that every read covers the same stretch."""


_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def reading_within(seconds: float) -> Iterator[None]:
    """Each read of files takes only the latest bytes that such a budget can afford."""
    token = _budget.set(_Budget(seconds))
    try:
        yield
    finally:
        _budget.reset(token)


@contextmanager
def reading_for(seconds: float) -> Iterator[None]:
    """After that long, a long read of files stops, and its source is reported as partial."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def deadline() -> float:
    return _deadline.get()


def allowed_bytes(paths: Sequence[Path]) -> float:
    if (budget := _budget.get()) is None:
        return math.inf
    most = budget.seconds * BYTES_A_SECOND
    if sum(map(size_of, paths)) > max(most * _NOT_WORTH_A_TRIAL, LEAST_BYTES):
        budget.bytes_a_second = budget.bytes_a_second or _speed(max(paths, key=size_of))
        most = min(most, budget.bytes_a_second * budget.seconds * _SHARE)
    return max(most, LEAST_BYTES)


def _speed(path: Path) -> float:
    """It depends on the log's format, and on a machine that an incident may be keeping busy."""
    began, done, clock = time.monotonic(), 0, Clock()
    for entry in glimpse(path, Part()):
        parse(entry, clock)
        done += len(entry.text)
        if time.monotonic() - began > _TRIAL_SECONDS:
            break
    return done / max(time.monotonic() - began, 1e-3)
