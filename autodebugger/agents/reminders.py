"""What the driving agent is told between steps: record your findings, and here is the plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from autodebugger.agents.prompts import prompt
from autodebugger.investigation.memory import plan_files
from autodebugger.investigation.memory.tools import reread
from autodebugger.investigation.protocol.stuck import OWN_TOOLS
from autodebugger.investigation.toolbox import all_tools
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Brief, Compressed, Hypothesis, RootCause, ToolResult, Verdict
from autodebugger.journal.facts.causal import MemoryRead, MemoryWrite
from autodebugger.session.run import Run

COLLECTIONS = 2
"""How many results may come in before the agent is reminded to record what they showed."""

_DECIDING = {Hypothesis.TYPE, RootCause.TYPE, Verdict.TYPE}
_NOT_COLLECTING = {"Results", "Replica", "GitCommit", "CodeComparison", "SendLog", "Remediation"}


@dataclass(frozen=True)
class Coach:
    """Called before each request of `agent`."""

    run: Run
    agent: str
    language: str = "en"

    def __call__(self) -> None:
        events = self.run.journal.events
        if changes := self._unread(events):
            self.show_plan(changes[-1:])
        if len(collected := self._unrecorded(events)) >= COLLECTIONS:
            self._tell(prompt(f"coaching/{self.language}/record"), collected)

    def show_plan(self, parents: Sequence[str]) -> None:
        plan = reread(self.run, self.agent, parents)
        self._tell(prompt(f"coaching/{self.language}/plan", plan=plan.text), plan.cites)

    def _unread(self, events: Sequence[Event]) -> list[str]:
        """What has changed the grounds of a decision since the agent last read the plan.

        Any reply may hold a decision, so none is asked for while the plan in its context is stale.
        """
        changes = []
        for event in reversed(events):
            kind, is_own = event.event_type, event.agent_id == self.agent
            if is_own and kind == MemoryRead.TYPE and event.payload["name"] == plan_files.PLAN:
                break
            if kind in _DECIDING or (is_own and kind == Compressed.TYPE):
                changes.append(event.id)
        return changes[::-1]

    def _unrecorded(self, events: Sequence[Event]) -> list[str]:
        """The agent's results since its last finding or reminder."""
        reminder, collected = prompt(f"coaching/{self.language}/record"), []
        for event in reversed(events):
            kind, fields = event.event_type, event.payload
            if kind == Brief.TYPE and (fields["to"], fields["text"]) == (self.agent, reminder):
                break
            if event.agent_id != self.agent:
                continue
            if kind == MemoryWrite.TYPE and fields["name"] == plan_files.FINDINGS:
                break
            if kind == ToolResult.TYPE and fields["error"] is None and _collects(fields["tool"]):
                collected.append(event.id)
        return collected[::-1]

    def _tell(self, text: str, parents: Sequence[str]) -> None:
        self.run.journal.record(Brief(to=self.agent, text=text), self.agent, parents)


def _collects(name: str) -> bool:
    if name.startswith("ask_"):
        return True  # A specialist's report.
    tool = all_tools().get(name)
    return name not in OWN_TOOLS and tool is not None and tool.plugin not in _NOT_COLLECTING
