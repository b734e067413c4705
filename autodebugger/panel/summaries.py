"""What a member is told at the start of a step: the problem, the rounds so far, and its turn."""

from collections.abc import Iterator
from dataclasses import dataclass

from autodebugger.agents import briefing
from autodebugger.agents.prompts import read_prompt
from autodebugger.investigation.protocol.stuck import OWN_TOOLS
from autodebugger.journal.agent_names import PANEL
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Brief, Compressed
from autodebugger.journal.log import facts
from autodebugger.panel.debate import Debate, Round
from autodebugger.panel.roles import ROLE_OF
from autodebugger.session.run import Run
from autodebugger.support.plaintext import one_line
from autodebugger.tools.results import as_text

_KEPT_IN_SHORT = ("test_ran", "panel_review", "panel_ruling")
_SHORT = 240
_NO_EVIDENCE = {*OWN_TOOLS, "read_result"}


@dataclass(frozen=True)
class Summaries:
    run: Run

    @property
    def folder(self) -> str:
        return f"{self.run.settings.prompt_language}/"

    def open_step(self, role: str, parents: list[str]) -> Event:
        """Journal a fresh context for `role`, and return its first `Brief`, the task."""
        debate = Debate.of(self.run.journal.events)
        shown, stated = briefing.problem(self.run)
        evidence, cited = briefing.evidence(self.run)
        used = [*parents, *stated, *cited]
        task = self.tell(role, "task", used, problem=shown, evidence=evidence)
        collected, handles = briefing.gathered(self.run)
        if collected:
            self.tell(role, "gathered", handles, lines=collected)
        for each in debate.rounds:
            if self.run.settings.compress_history and each.number < len(debate.rounds) - 1:
                event, short = self._compressed(each)
                name, used, lines = "summary", [event.id], list(short.lines)
            else:
                said = list(_said(each))
                name, used, lines = "round", [e.id for e, _ in said], [line for _, line in said]
            if lines:
                self.tell(role, name, used, round=str(each.number), lines="\n".join(lines))
        for added in debate.evidence:
            self.tell(role, "evidence", [added.id], handle=added.id, text=added.payload["text"])
        return task

    def tell(self, role: str, name: str, parents: list[str], /, **values: str) -> Event:
        brief = Brief(to=role, text=read_prompt(__package__, self.folder + name, **values))
        return self.run.journal.record(brief, PANEL, parents)

    def _compressed(self, old: Round) -> tuple[Event, Compressed]:
        """Its tests, objections and ruling stay. Of what was said, only the handles do."""
        through = old.events[-1].id
        for event, fact in facts(self.run.journal.events, Compressed):
            if (event.agent_id, fact.through) == (PANEL, through):
                return event, fact
        said = list(_said(old))
        lines = [one_line(line, _SHORT) for e, line in said if e.event_type in _KEPT_IN_SHORT]
        lines += [f"{e.id} {e.agent_id}: …" for e, _ in said if e.event_type == "message"]
        fact = Compressed(through=through, lines=tuple(lines))
        used = [old.events[0].id, *(event.id for event, _ in said)]
        return self.run.journal.record(fact, PANEL, used), fact


def _said(round: Round) -> Iterator[tuple[Event, str]]:
    """One line each, so that no member's words can pass for another's."""
    for event in round.events:
        if event.agent_id in ROLE_OF.values() and (text := _line(event)):
            yield event, one_line(f"{event.id} {event.agent_id}{text}", 4000)


def _line(event: Event) -> str:
    fields = event.payload
    match event.event_type:
        case "message":
            return f": {fields['text']}"
        case "tool_result" if fields["tool"] not in _NO_EVIDENCE:
            return f" {fields['tool']}: {(fields['error'] or as_text(fields['output']))[:_SHORT]}"
        case "test_ran":
            readings = (f"{r['says']} {r['hypothesis']}" for r in fields["readings"])
            return f" {fields['id']} {fields['status']}: {', '.join(readings) or fields['detail']}"
        case "panel_review":
            objections = (f"{o['hypothesis']}: {o['text']}" for o in fields["objections"])
            return f" review: {' | '.join(objections) or '[]'}"
        case "panel_ruling":
            return f" decide {fields['decision']}: {fields['wanted']} ({fields['reason']})"
    return ""
