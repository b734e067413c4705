"""What changed, and when: history, bisection, a working instance, repeats, and failing tests."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from autodebugger.journal.facts import Fact


class Commit(BaseModel, frozen=True):
    sha: str
    time: datetime
    author: str
    subject: str
    why: str = ""
    """What ties it to the fault."""


class Occurrence(BaseModel, frozen=True):
    """An earlier run that saw the same failure."""

    run: str
    time: datetime
    outcome: str
    commit: str = ""
    """The commit of its fix, if it made one."""
    merged: bool = False
    """Whether that commit is in the present branch, so that the failure has come back."""


class Logged(BaseModel, frozen=True):
    """The log records from before the run that name the same exception and function."""

    query: str
    count: int
    first: datetime | None
    last: datetime | None


class History(Fact, frozen=True):
    TYPE = "history"
    logged: Logged | None = None
    earlier: tuple[Occurrence, ...] = ()
    """Oldest first."""
    commits: tuple[Commit, ...] = ()
    uncommitted: tuple[str, ...] = ()
    """The suspect lines that no commit holds yet."""


class Tried(BaseModel, frozen=True):
    commit: str
    result: Literal["good", "bad", "skipped"]
    answer: str


class Bisected(Fact, frozen=True):
    TYPE = "bisected"
    good: str
    commits: int
    """How many lie between the good one and HEAD."""
    tried: tuple[Tried, ...]
    first_bad: Commit | None = None
    files: tuple[str, ...] = ()
    """Those that the first bad commit changed."""
    candidates: tuple[Commit, ...] = ()
    """Where skipped commits leave more than one."""
    detail: str


class Difference(BaseModel, frozen=True):
    kind: Literal["value", "setting", "code", "package"]
    name: str
    failing: str
    working: str
    note: str = ""


class Compared(Fact, frozen=True):
    """The failing instance beside one that works."""

    TYPE = "compared"
    url: str
    answer: str
    differences: tuple[Difference, ...] = ()
    """Of each kind, the first or likeliest comes first."""
    detail: str = ""


class Contrast(BaseModel, frozen=True):
    file: str
    line: int
    text: str
    failing: int
    passing: int
    """In how many runs of each kind it was seen."""


class Repeated(Fact, frozen=True):
    TYPE = "repeated"
    failed: tuple[bool, ...]
    """For each time that the request was sent."""
    contrasts: tuple[Contrast, ...] = ()
    replayable: bool = True
    """Whether a fresh replica always fails at the same request."""
    detail: str

    @property
    def intermittent(self) -> bool:
        return any(self.failed) and not all(self.failed)


class Failure(BaseModel, frozen=True):
    """A test that fails, or a finding of another command."""

    name: str
    error: str
    """The type of the exception, or the rule's code."""
    message: str = ""


class CommandRan(Fact, frozen=True):
    """What the command fails on, with the patch that has passed so far."""

    TYPE = "command_ran"
    patch: str = ""
    passed: int
    failing: tuple[Failure, ...]


class Cycle(Fact, frozen=True):
    """The failures at the start or after an attempt to repair them, beside those before."""

    TYPE = "cycle"
    fingerprint: str
    change: Literal["first", "same", "subset", "different", "empty"]
    failures: int
    approach: str = ""
    """Of the attempt that came before."""


class Escalated(Fact, frozen=True):
    """The loop stopped, and these are for a person."""

    TYPE = "escalated"
    reason: str
    failing: tuple[Failure, ...]
