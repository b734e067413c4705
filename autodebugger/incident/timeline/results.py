"""What the timeline tools give."""

import re
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel

from autodebugger.incident.logs.results import Frame
from autodebugger.plaintext import one_line
from autodebugger.tools.gathered import Gathered

Course = Literal["new", "rose", "fell", "grows", "steady", "once"]

ALL_ERRORS = "errors in the logs"
"""The name of the signal that sums them."""

_FEW = 15


class Signal(BaseModel, frozen=True):
    """A log pattern, a metric or a change, and the spell in which it was unlike before."""

    id: str = ""
    """Such as L1, M2 or C1."""
    source: Literal["log", "metric", "change"]
    name: str
    kind: str = ""
    """A log pattern's level, a metric's kind, or for a change `deploy` or `commit`."""
    course: Course = "steady"
    text: str = ""
    """What it did, in words and figures."""
    began: datetime | None = None
    """When it was first seen to differ."""
    blur: float = 0.0
    """By how many seconds it may have begun earlier, given how often it was sampled."""
    ended: datetime | None = None
    """Null while it lasts."""
    faint: bool = False
    """Whether chance could have made it so. It may still explain what else happened then."""
    before: float = 0.0
    after: float = 0.0
    """A metric's levels, or how many records of a pattern came before and in the spell."""
    unit: str = ""
    share: float = 0.0
    """For a pattern, its part of all records in its spell. For a metric, of its limit."""
    example: str = ""
    """A pattern's first record, with its exception."""
    frames: tuple[Frame, ...] = ()
    commits: tuple[str, ...] = ()
    """Those that a change brought, newest first."""
    evidence: str = ""
    """The tool result that it was read from."""

    @property
    def literal(self) -> str:
        """The longest text that all records of a pattern have."""
        return max(re.split(r"<\*>| \| |…", self.name), key=len).strip()

    @property
    def label(self) -> str:
        """Its name inside a sentence."""
        if self.source != "log":
            return f"the change in {self.name}" if self.source == "metric" else self.name
        return f"the {ALL_ERRORS}" if self.name == ALL_ERRORS else f"`{one_line(self.name, 70)}`"


class Timeline(Gathered, frozen=True):
    start: datetime | None = None
    end: datetime | None = None
    signals: tuple[Signal, ...] = ()
    """Those that changed, in the order of time; then those that did not."""

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds() if self.start and self.end else 0.0

    def concise(self) -> Self:
        bulk = {"example": "", "frames": ()}
        few = tuple(signal.model_copy(update=bulk) for signal in self.signals[:_FEW])
        return self.model_copy(update={"signals": few})


class Alignment(BaseModel, frozen=True):
    """Whether one signal's timing lets it be the cause of another. Timing alone proves less."""

    summary: str
    verdict: Literal["fits", "unchanged", "too_late", "too_early", "too_short"] | None
    """Null when the effect has no known beginning."""
    lead_seconds: float | None = None
    """By how much the cause came first."""


class Tie(BaseModel, frozen=True):
    """What a change's diff has to do with a signal."""

    summary: str
    changes_behaviour: bool | None
    """False for one that touches only documents and tests. Null when its diff is not known."""
    related: bool | None
    """Whether it touches a place or a name that the signal gives. Null when that gives none."""
    commit: str = ""
    file: str = ""
    line: int | None = None
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """The lines that tie it to the signal."""
