"""What the knowledge tools give."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel

from autodebugger.plaintext import one_line
from autodebugger.tools.gathered import Gathered

_FEW = 3
_SHORT = 300


class RunbookCheck(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """A tool call, and what its output shows if the cause is the right one."""

    says: str = ""
    """The same in words."""
    tool: str
    args: dict[str, Any] = {}
    expect: dict[str, Any]


class RunbookCause(BaseModel, frozen=True):
    """A section with checks. They all hold when its heading is true."""

    statement: str
    text: str = ""
    checks: tuple[RunbookCheck, ...] = ()


class Runbook(BaseModel, frozen=True):
    id: str
    """Its file's name, without the suffix."""
    title: str
    path: str
    builtin: bool = False
    score: float = 0.0
    excerpt: str = ""
    """The paragraph that fits the query best."""
    causes: tuple[RunbookCause, ...] = ()
    remediations: tuple[str, ...] = ()
    """The names of remediations that its front matter recommends."""
    text: str = ""

    def concise(self) -> Self:
        causes = tuple(RunbookCause(statement=cause.statement) for cause in self.causes)
        excerpt = one_line(self.excerpt, _SHORT)
        return self.model_copy(update={"causes": causes, "text": "", "excerpt": excerpt})


class Runbooks(Gathered, frozen=True):
    total: int = 0
    runbooks: tuple[Runbook, ...] = ()
    """Best first."""

    def concise(self) -> Self:
        few = tuple(runbook.concise() for runbook in self.runbooks[:_FEW])
        return self.model_copy(update={"runbooks": few})


class Guide(Gathered, frozen=True):
    runbook: Runbook | None = None
    others: tuple[str, ...] = ()
    """The ids of the runbooks that fit next best."""

    def concise(self) -> Self:
        if not (runbook := self.runbook) or not runbook.causes:
            return self
        return self.model_copy(update={"runbook": runbook.model_copy(update={"text": ""})})


class KnownIssue(BaseModel, frozen=True):
    """A past run that confirmed a cause, or a document about an earlier incident."""

    title: str
    cause: str
    score: float = 0.0
    run: str = ""
    path: str = ""
    when: datetime | None = None
    outcome: str = ""
    place: str = ""
    """The cause's `file:line`, if it has one."""
    commit: str = ""


class KnownIssues(Gathered, frozen=True):
    total: int = 0
    issues: tuple[KnownIssue, ...] = ()

    def concise(self) -> Self:
        return self.model_copy(update={"issues": self.issues[:_FEW]})
