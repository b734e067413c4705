"""An agent that another one calls as a tool. Each call gets a fresh context with its task alone."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from autodebugger.agents.agent import Assignment, Looping, ModelAgent
from autodebugger.agents.connection import Connection
from autodebugger.agents.limits import TurnBudget
from autodebugger.agents.prompts import prompt
from autodebugger.journal.facts import Brief, ToolResult
from autodebugger.journal.log import facts
from autodebugger.journal.references import at
from autodebugger.session.debug_session import DebugSession
from autodebugger.support.plaintext import one_line
from autodebugger.tools.causal import spawn
from autodebugger.tools.dispatch import Citing
from autodebugger.tools.registry import Tool

_LONGEST_LINE = 300

Task = Annotated[
    str, Field(min_length=1, description="It knows nothing else: give every name, id and time.")
]


class Debrief(Citing):
    answer: str
    """The agent's own words, which are no evidence."""
    calls: list[str]
    """What it really did, by the journal."""


def as_tool(agent: ModelAgent, name: str, plugin: str, job: str, allowance: TurnBudget) -> Tool:
    """`job` describes the tool. An agent that is stopped for looping still hands in its results."""

    def ask(session: DebugSession, task: Task) -> Debrief:
        run = session.run
        before = len(run.journal.events)
        told = run.record(Brief(to=agent.name, text=task), [spawn(run, agent.name, task).id])
        try:
            last = Assignment(session, agent, told.id).turn(allowance)
            answer, exact = last.payload["text"], {"answer": at(last.id, "text")}
        except Looping as stop:
            last, answer, exact = told, str(stop), {}
        results = facts(run.journal.events[before:], ToolResult)
        return Debrief(
            cites=(last.id, *(event.id for event, _ in results)),
            exact=exact,
            answer=answer,
            calls=[one_line(_told(result, event.id), _LONGEST_LINE) for event, result in results],
        )

    ask.__name__, ask.__doc__ = name, job
    return Tool(ask, plugin)


def _told(result: ToolResult, handle: str) -> str:
    if result.error is not None:
        return f"{result.tool} failed: {result.error}"
    summary = result.output.get("summary")
    return f"{result.tool} gave {handle}{f': {summary}' if summary else ''}"


SPECIALISTS = {
    "SymbolRetriever": "ask_symbol_retriever",
    "SourceCodeRetriever": "ask_source_code_retriever",
    "FindUsages": "ask_find_usages",
    "SendLog": "ask_send_log",
    "SendHTTPRequest": "ask_send_http_request",
    "GetLogResult": "ask_get_log_result",
    "CodeComparison": "ask_code_comparison",
    "GitCommit": "ask_git_commit",
}
"""Each plugin that can be an agent, and the tool that calls that agent."""


def specialist(
    name: str, tools: Sequence[Tool], connection: Connection, allowance: TurnBudget
) -> Tool:
    job = prompt(f"specialists/{name}")
    agent = ModelAgent(name, prompt("specialist", job=job), tools, connection)
    return as_tool(agent, SPECIALISTS[name], name, job, allowance)
