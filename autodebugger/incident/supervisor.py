"""An incident with a model: a supervisor who tests and decides, and collectors who only gather."""

from dataclasses import dataclass
from typing import ClassVar

from autodebugger.agents import briefing
from autodebugger.agents.agent import ModelAgent
from autodebugger.agents.connection import Connection
from autodebugger.agents.context import result_width
from autodebugger.agents.limits import TurnBudget
from autodebugger.agents.orchestrator import Orchestrator
from autodebugger.agents.prompts import read_prompt
from autodebugger.agents.subagents import as_tool
from autodebugger.incident.playbook.collectors import KNOWLEDGE, LOGS, METRICS
from autodebugger.investigation.memory import tools as memory
from autodebugger.investigation.toolbox import all_tools
from autodebugger.journal.agent_names import SUPERVISOR
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Brief
from autodebugger.journal.findings import Findings
from autodebugger.tools import results
from autodebugger.tools.registry import Tool, basic_tools
from autodebugger.tools.results import bounded

_PLUGINS = ("Protocol", "Timeline", "Diagnostics", "Remediation", "Results")
_READING_SOURCE = ("read_source", "search_text", "find_symbol")
_FOR_A_REQUEST = (
    *("record_request", "why", "set_probe", "remove_probe", "send_request", "get_snapshots"),
    *("run_experiment", "propose_answer", "try_patch", "show_diff", "commit_patch", "find_usages"),
    *("evaluate", "query_data"),
)
_ONLY_WITH_A_REQUEST = ("reproduce_cause", *_FOR_A_REQUEST)
PLUGIN = "Collectors"
COLLECTORS = {
    LOGS: ("collect_logs", "Logs"),
    METRICS: ("collect_metrics", "Metrics"),
    KNOWLEDGE: ("collect_knowledge", "Knowledge"),
}
"""For each collector, the tool that calls it and the plugin that it may use."""


@dataclass(frozen=True)
class Supervisor(Orchestrator):
    """It reads no log or metric itself, except as the test of a hypothesis."""

    name: ClassVar[str] = SUPERVISOR

    def _instructions(self) -> str:
        with_request = ["request"] * bool(self.session.scenario)
        return "\n\n".join(read_prompt(__package__, name) for name in ["supervisor", *with_request])

    def _tools(self, connection: Connection, allowance: TurnBudget) -> list[Tool]:
        own = [
            tool
            for name, tool in all_tools().items()
            if tool.plugin in _PLUGINS or name in (*_READING_SOURCE, *_FOR_A_REQUEST)
            if self.session.scenario or name not in _ONLY_WITH_A_REQUEST
        ]
        return [
            *(collector(name, connection, allowance) for name in COLLECTORS),
            *own,
            *memory.TOOLS,
        ]

    def _brief(self) -> Event:
        run, events = self.session.run, self.session.run.journal.events
        found, width = Findings.of(events), result_width(run.settings.context_tokens)
        (lines, results), (evidence, sources) = briefing.gathered(run), briefing.evidence(run)
        text = read_prompt(
            __package__,
            "task",
            incident=bounded(found.title, events[0].id, width // 4),
            databases=", ".join(run.settings.databases) or "none",
            hosts=", ".join(run.settings.http_hosts) or "none",
            gathered=lines,
            outcome=found.outcome,
            evidence=evidence,
        )
        return run.record(Brief(to=self.name, text=text), [events[0].id, *results, *sources])


def collector(name: str, connection: Connection, allowance: TurnBudget) -> Tool:
    """It has no tool that decides or changes anything."""
    called, plugin = COLLECTORS[name]
    job = read_prompt(__package__, name)
    tools = [
        tool
        for tool in basic_tools().values()
        if tool.plugin in (plugin, results.PLUGIN)
        or (name == KNOWLEDGE and tool.name == "git_recent_changes")
    ]
    agent = ModelAgent(name, read_prompt(__package__, "collector", job=job), tools, connection)
    return as_tool(agent, called, PLUGIN, job, allowance)
