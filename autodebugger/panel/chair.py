"""Leads a run by rounds. It keeps nothing between sittings: they all start from the journal."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from autodebugger.agents.agent import connect
from autodebugger.agents.choice import Model
from autodebugger.agents.limits import Allowance, LimitReached
from autodebugger.agents.orchestrator import first_look
from autodebugger.investigation.memory.writer import keep_files
from autodebugger.journal.agent_names import PANEL, USER
from autodebugger.journal.facts import Message
from autodebugger.journal.facts.panel import PanelRose, PanelSeated, Ruling
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts, latest
from autodebugger.panel.debate import Debate
from autodebugger.panel.roles import kind_of
from autodebugger.panel.table import Table
from autodebugger.plaintext import counted, one_line
from autodebugger.tools.run import Run

_ADD_EVIDENCE = "Add evidence, or nothing to go on:"


@dataclass(frozen=True)
class Panel:
    run: Run
    models: Mapping[str, Model]
    """By role."""
    budget: float
    on_text: Callable[[str, str], None] = lambda text, role: None
    pause: Callable[[str], str | None] | None = None
    """Asked between rounds. It gives the user's evidence, or `None` to stop until a resume."""

    def lead(self, playbook: Callable[[float], None]) -> None:
        """The playbook's evidence first, then the debate."""
        self._sit(first_look(self.run, playbook, self.budget))

    def follow_up(self, text: str) -> None:
        """Add the user's evidence, and debate it."""
        self._hear(text)
        self.go_on()

    def go_on(self) -> None:
        """Debate what the journal holds, from the step where the last sitting stopped."""
        self._sit(self.budget)

    @property
    def has_begun(self) -> bool:
        return latest(self.run.journal.events, PanelSeated) is not None

    @property
    def has_answered(self) -> bool:
        """Whether the last sitting came to an end of its own. One out of rounds can go on."""
        kinds = (PanelSeated.TYPE, PanelRose.TYPE)
        ends = [event.payload for event in self.run.journal.events if event.event_type in kinds]
        return bool(ends) and ends[-1].get("why") in ("closed", "gave_up")

    def _sit(self, seconds: float) -> None:
        run, settings = self.run, self.run.settings
        keep_files(run)
        seated = PanelSeated(
            models={role: str(model) for role, model in self.models.items()},
            language=settings.prompt_language,
            kind=settings.problem_kind or kind_of(run.journal.events),
        )
        leader, run.leader = run.leader, PANEL
        with ExitStack() as stack:
            stack.callback(setattr, run, "leader", leader)
            models = dict.fromkeys(self.models.values())
            opened = {model: stack.enter_context(connect(run, model)) for model in models}
            table = Table(
                run,
                run.record(seated, [run.journal.events[0].id]),
                {role: opened[model] for role, model in self.models.items()},
                Allowance(settings, seconds),
                self.on_text,
                can_ask=bool(self.pause or self._asker),
            )
            try:
                self._debate(table)
            except LimitReached as stop:
                run.say(str(stop), warning=True)

    def _debate(self, table: Table) -> None:
        run, most = self.run, self.run.settings.panel_rounds
        debate = Debate.of(run.journal.events)
        last = len(debate.rounds) - bool(debate.open_round) + most
        while True:
            table.hold_round(last)
            event, ruling = facts(run.journal.events, Ruling)[-1]
            words = f"{ruling.decision.replace('_', ' ')}. {ruling.reason} {ruling.wanted}"
            run.say(f"Decision: {one_line(words, 500)}")
            if ruling.decision in ("close", "give_up") or ruling.round >= last:
                break
            if not self._between_rounds(ruling, table.allowance):
                run.say(
                    f"Paused after round {ruling.round}. `autodebugger resume {run.id}` goes on, "
                    "and takes evidence with --message or --evidence."
                )
                return
        found = Findings.of(run.journal.events)
        if found.cause and run.scenario and not found.verdict:
            table.take_step("repair", last)
        rose = PanelRose(why="closed" if ruling.decision == "close" else "gave_up")
        if ruling.decision not in ("close", "give_up"):
            rose = PanelRose(why="out_of_rounds")
            run.say(
                f"The panel has had its {counted(most, 'round')}. "
                f"`autodebugger resume {run.id}` gives it as many again.",
                warning=True,
            )
        run.record(rose, [event.id])

    @property
    def _asker(self) -> Callable[[str], str] | None:
        user = self.run.user
        return None if user.yes or self.run.settings.mode == "automated" else user.ask

    def _between_rounds(self, ruling: Ruling, allowance: Allowance) -> bool:
        """Whether to go on. The time that the user takes is not the panel's."""
        ask, question = self.pause, f"Round {ruling.round} is over. {_ADD_EVIDENCE}"
        if ruling.decision == "need_evidence":
            ask = self._asker or self.pause
            question = f"The moderator asks: {one_line(ruling.wanted)}\n{_ADD_EVIDENCE}"
        if ask is None:
            return True
        began = time.monotonic()
        reply = ask(self.run.redactor.text(question))
        allowance.began += time.monotonic() - began
        if reply and reply.strip():
            self._hear(reply)
        return reply is not None

    def _hear(self, text: str) -> None:
        events = self.run.journal.events
        after = [event.id for event, _ in facts(events, Ruling)][-1:] or [events[0].id]
        self.run.journal.record(Message(role="user", text=text, to=PANEL), USER, after)
