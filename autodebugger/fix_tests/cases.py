"""What one run of a test command showed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

WHOLE_COMMAND = "the command"
"""The name of the failure of a command that says nothing which we can read."""

_RAISED = re.compile(r"^(?:\w++\.)*+(\w+)", re.M)
_EXCEPTION = re.compile("Error|Exception|Warning|Exit|Failed")


class CallSite(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Case:
    """A test, or a finding of a linter. Paths are relative to the repo."""

    name: str
    outcome: Literal["passed", "failed", "skipped"] = "failed"
    error: str = ""
    """The type of the exception, or the rule's code."""
    message: str = ""
    details: str = ""
    file: str = ""
    """Where pytest found the test."""
    is_finding: bool = False
    """Whether it is listed only while it fails, so that going away is how it passes."""
    seconds: float = 0.0
    asserted: bool = False
    frames: tuple[CallSite, ...] = ()
    """The repo's own, outermost first."""
    operands: tuple[Any, ...] = ()
    """The two sides of the equality that did not hold, as JSON data."""
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Session:
    """How a pytest was really started, whatever the command wraps it in."""

    python: str
    arguments: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class CommandRun:
    status: int | None
    """`None` when it was stopped for taking too long."""
    cases: Mapping[str, Case]
    output: str
    sessions: tuple[Session, ...] = ()
    deselected: bool = False
    loaded: Mapping[str, str] = field(default_factory=dict)
    """In a copy: the SHA-256 of each source file that was run from it."""
    loaded_original: tuple[str, ...] = ()
    refusal: str = ""
    """In a copy: what confinement refused, with the flag that would allow it."""

    @property
    def failing(self) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if case.outcome == "failed"}

    @property
    def passed(self) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if case.outcome == "passed"}


def error_in(text: str) -> str:
    """The type of the last exception that a traceback or a message names, if any."""
    names: list[str] = [name for name in _RAISED.findall(text) if _EXCEPTION.search(name)]
    return names[-1] if names else ("AssertionError" if text.startswith("assert") else "")
