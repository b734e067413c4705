"""The three collectors, each an agent that the supervisor calls as a tool."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.agents.agent import Agent, Assignment, Looping
from autodebugger.agents.connection import Connection
from autodebugger.agents.limits import Allowance
from autodebugger.agents.prompts import prompt
from autodebugger.investigation.incident.collectors import KNOWLEDGE, LOGS, METRICS
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Brief, ToolResult
from autodebugger.journal.log import facts
from autodebugger.plaintext import one_line
from autodebugger.tools import results
from autodebugger.tools.causal import spawn
from autodebugger.tools.dispatch import Citing
from autodebugger.tools.registry import Tool, all_tools
from autodebugger.tools.run import Run

PLUGIN = "Collectors"
COLLECTORS = {
    LOGS: ("collect_logs", "Logs"),
    METRICS: ("collect_metrics", "Metrics"),
    KNOWLEDGE: ("collect_knowledge", "Knowledge"),
}
"""For each collector, the tool that calls it and the plugin that it may use."""

_LONGEST_SUMMARY = 1500
_LONGEST_LINE = 300


class Gathering(BaseModel):
    handle: str
    tool: str
    summary: str


class Collected(Citing):
    summary: str
    """The collector's own words, which are no evidence."""
    results: list[Gathering]
    """What it really gathered, by the journal."""


def collector(name: str, connection: Connection, allowance: Allowance) -> Tool:
    """Each call gets a fresh context. It has no tool that decides or changes anything."""
    called, plugin = COLLECTORS[name]
    job = prompt(f"incident/{name}")
    tools = [
        tool
        for tool in all_tools().values()
        if tool.plugin in (plugin, results.PLUGIN)
        or (name == KNOWLEDGE and tool.name == "git_recent_changes")
    ]
    agent = Agent(name, prompt("incident/collector", job=job), tools, connection)

    def collect(
        run: Run,
        task: Annotated[
            str,
            Field(min_length=1, description="It knows nothing else: give every name and time."),
        ],
    ) -> Collected:
        before = len(run.journal.events)
        told = run.record(Brief(to=name, text=task), [spawn(run, name, task).id])
        try:
            answer = Assignment(run, agent, told.id).turn(allowance)
            said, cites = answer.payload["text"], [answer.id]
        except Looping as stop:
            said, cites = str(stop), [told.id]
        gathered = _gathered(run.journal.events[before:])
        return Collected(
            cites=(*cites, *(each.handle for each in gathered)),
            summary=one_line(said, _LONGEST_SUMMARY),
            results=gathered,
        )

    collect.__name__, collect.__doc__ = called, job
    return Tool(collect, PLUGIN, default=False)


def _gathered(events: Sequence[Event]) -> list[Gathering]:
    def told(result: ToolResult) -> str:
        if result.error is not None:
            return f"Failed: {result.error}"
        return str(result.output.get("summary") or results.as_text(result.output))

    return [
        Gathering(handle=event.id, tool=result.tool, summary=one_line(told(result), _LONGEST_LINE))
        for event, result in facts(events, ToolResult)
        if result.tool != results.read_result.__name__
    ]
