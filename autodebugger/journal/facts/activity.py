"""What a recorded request did outside the repo's code."""

from typing import Literal

from pydantic import BaseModel

from autodebugger.journal.facts import Fact
from autodebugger.problem.handling import Handling


class FoldedCall(BaseModel, frozen=True):
    """A query, command or HTTP call, with its repeats from the same line. One gives the values."""

    kind: Literal["sql", "redis", "http"]
    text: str
    times: int
    ms: float
    """Of all of them together."""
    where: str
    """Such as `300 times, at orders/views.py:41`."""
    file: str = ""
    line: int = 0
    sent: str = ""
    """The parameters or the body."""
    result: str = ""
    failed: bool = False
    rows: tuple[str, ...] = ()
    """The first few, each as `column=value, ...`."""


class Activity(Fact, Handling, frozen=True):
    """A recorded request's route, templates, calls, and the exception that ended it."""

    TYPE = "activity"
    on: Literal["live", "replica"]
    calls: tuple[FoldedCall, ...] = ()
    totals: str = ""
    """Such as `301 queries and 1 HTTP call, in 84 ms`."""
    more_calls: int = 0
    """How many different calls are left out: the quickest."""
