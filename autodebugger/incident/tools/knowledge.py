"""The Knowledge plugin: runbooks, notes on past incidents, and past runs."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from autodebugger.incident.knowledge.runbooks import Guide, KnownIssues, Runbooks
from autodebugger.incident.tools.common import ResponseFormat, deliver
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.tools.registry import tool

if TYPE_CHECKING:
    from autodebugger.incident.knowledge.library import Library

PLUGIN = "Knowledge"

Words = Annotated[
    str, Field(max_length=20_000, description="The symptom or the error, in words. Empty: all.")
]
Limit = Annotated[int, Field(ge=1, le=50)]


@tool(PLUGIN, default=False)
def search_runbooks(
    session: DebugSession,
    query: Words = "",
    limit: Limit = 5,
    response_format: ResponseFormat = "concise",
) -> Runbooks:
    """Find the runbooks that fit a symptom, with the causes that each can check."""
    return deliver(session.run, _library(session.run).search(query, limit), response_format)


@tool(PLUGIN, default=False)
def get_troubleshooting_guide(
    session: DebugSession,
    topic: Annotated[str, Field(max_length=20_000, description="A runbook's id, or a symptom.")],
    response_format: ResponseFormat = "concise",
) -> Guide:
    """Get one runbook: its likely causes, the tool calls that check each, and what to do.

    In a check's arguments, $onset stands for the time at which the trouble began.
    """
    return deliver(session.run, _library(session.run).guide(topic), response_format)


@tool(PLUGIN, default=False)
def get_known_issues(
    session: DebugSession,
    query: Words = "",
    limit: Limit = 10,
    response_format: ResponseFormat = "concise",
) -> KnownIssues:
    """Find past runs and written incidents like this one, with their causes. They prove nothing."""
    from autodebugger.incident.knowledge.library import past_runs

    run = session.run
    found = _library(run).known_issues(query, past_runs(run.journal), limit)
    return deliver(run, found, response_format)


def _library(run: Run) -> "Library":
    """Read for each call, since a runbook may be corrected while the run goes on."""
    from autodebugger.incident.knowledge.library import Library

    return Library.of(run.settings.runbook_paths, run.workspace.repo)
