"""A plugin as a small agent of its own, which the orchestrator calls as a tool."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from autodebugger.agents.agent import Agent, Assignment
from autodebugger.agents.connection import Connection
from autodebugger.agents.limits import Allowance
from autodebugger.agents.prompts import prompt
from autodebugger.journal.facts import Brief, ToolResult
from autodebugger.journal.log import facts
from autodebugger.journal.references import at
from autodebugger.plaintext import one_line
from autodebugger.tools.causal import spawn
from autodebugger.tools.dispatch import Citing
from autodebugger.tools.registry import Tool
from autodebugger.tools.run import Run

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


class Report(Citing):
    answer: str
    """The specialist's own words."""
    calls: list[str]
    """What it really did, by the journal."""


def specialist(
    name: str, tools: Sequence[Tool], connection: Connection, allowance: Allowance
) -> Tool:
    """Each call gets a fresh context, which holds its task and nothing else."""
    job = prompt(f"specialists/{name}")
    agent = Agent(name, prompt("specialist", job=job), tools, connection)

    def ask(
        run: Run,
        task: Annotated[
            str,
            Field(min_length=1, description="It knows nothing else: give every name and id."),
        ],
    ) -> Report:
        before = len(run.journal.events)
        told = run.record(Brief(to=name, text=task), [spawn(run, name, task).id])
        answer = Assignment(run, agent, told.id).turn(allowance)
        results = facts(run.journal.events[before:], ToolResult)
        return Report(
            cites=(answer.id, *(event.id for event, _ in results)),
            exact={"answer": at(answer.id, "text")},
            answer=answer.payload["text"],
            calls=[
                f"{result.tool} failed: {one_line(result.error, 300)}"
                if result.error is not None
                else f"{result.tool} gave {event.id}"
                for event, result in results
            ],
        )

    ask.__name__, ask.__doc__ = SPECIALISTS[name], job
    return Tool(ask, name, default=False)
