"""The facts of an incident: what the user gave, and what the sources showed."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from autodebugger.journal.facts import Fact


class IncidentOpened(Fact, frozen=True):
    """Where to look, besides what the settings name. The user's words are the run's objective."""

    TYPE = "incident_opened"
    log_files: tuple[str, ...] = ()
    metric_files: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    """Patterns for the project's files that count; empty for all."""
    since: str = ""
    until: str = ""
    service: str = ""
    """The base URL of the service, if it was given."""
    problem: dict[str, Any] | None = None
    """A failing request that was given, in the shape of a problem file."""


class Moment(BaseModel, frozen=True):
    time: datetime
    source: Literal["log", "metric", "change"]
    text: str
    evidence: str
    """The tool result that shows it."""


class SourceStatus(BaseModel, frozen=True):
    source: str
    state: Literal["ok", "partial", "down"]
    detail: str = ""


class Collected(Fact, frozen=True):
    """What the collectors brought, on one clock. A later one replaces an earlier one."""

    TYPE = "surveyed"
    onset: datetime | None = None
    symptoms: tuple[str, ...] = ()
    timeline: tuple[Moment, ...] = ()
    sources: tuple[SourceStatus, ...] = ()


class Cited(BaseModel, frozen=True):
    text: str
    evidence: str
    """The tool result that shows it."""


class IncidentExplained(Fact, frozen=True):
    """What the playbook's root cause rests on. A later one replaces an earlier one."""

    TYPE = "incident_explained"
    hypothesis: str
    evidence: tuple[Cited, ...]
    commit: str = ""
    """The one that brought the cause, if a test tied one to it."""
    runbook: str = ""
