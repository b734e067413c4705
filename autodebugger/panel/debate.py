"""Where a debate stands, which steps are settled, and when it may end: a fold of the journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from autodebugger.journal.agent_names import PANEL
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Hypothesis, Message, RootCause
from autodebugger.journal.facts.panel import (
    PanelStarted,
    Review,
    RoundBegan,
    Ruling,
    StepName,
    StepTaken,
)
from autodebugger.journal.facts.protocol import Stuck
from autodebugger.journal.findings import Findings
from autodebugger.journal.hypothesis_state import HypothesisState
from autodebugger.journal.log import facts, latest
from autodebugger.journal.rules.protocol import CONFIRMED_ABOVE
from autodebugger.support.errors import RefusedError

STEPS: tuple[StepName, ...] = ("propose", "challenge", "answer", "moderate")
_DEAD_ENDS = ("all_rejected", "no_cause")


@dataclass(frozen=True)
class Round:
    number: int
    events: Sequence[Event]
    """From its `RoundBegan` to the next."""

    @property
    def steps(self) -> dict[StepName, str]:
        """The event that ended each step."""
        return {taken.step: event.id for event, taken in facts(self.events, StepTaken)}

    @property
    def review(self) -> Review | None:
        return latest(self.events, Review)

    @property
    def ruling(self) -> Ruling | None:
        return latest(self.events, Ruling)


@dataclass(frozen=True)
class Debate:
    events: Sequence[Event]
    rounds: list[Round]
    hypothesis_state: HypothesisState

    @classmethod
    def of(cls, journal: Sequence[Event]) -> Self:
        events = list(journal)
        starts = [n for n, event in enumerate(events) if event.event_type == RoundBegan.TYPE]
        spans = enumerate(pairwise([*starts, len(events)]), 1)
        return cls(
            events, [Round(n, events[a:b]) for n, (a, b) in spans], HypothesisState.of(events)
        )

    @property
    def evidence(self) -> list[Event]:
        """What the user has added."""
        return list(filter(_is_evidence, self.events))

    @property
    def open_round(self) -> Round | None:
        """The last round, if it was cut short."""
        return next((r for r in self.rounds[-1:] if "moderate" not in r.steps), None)

    def settled(self, step: StepName) -> str:
        """Why a step of the current round has nothing to do; empty when it has."""
        now, state = self.rounds[-1], self.hypothesis_state
        confirmed = state.in_state("confirmed")
        if step == "propose" and confirmed and not state.unexplained(confirmed):
            since = self._since("propose")
            # A kind of test that is often wrong leaves the diagnostician one look.
            is_sure = max(tracked.probability for tracked in confirmed) > CONFIRMED_ABOVE
            if (is_sure or since is not self.events) and not any(map(_is_evidence, since)):
                return f"tests have confirmed {confirmed[0].id}"
        if step == "challenge":
            if not confirmed and not state.live:
                return "there is no hypothesis to falsify"
            since, review = self._since("challenge"), latest(self.events, Review)
            moved = any(_is_evidence(e) or e.event_type == Hypothesis.TYPE for e in since)
            if review and not review.objections and not moved:
                return "it had no objection, and nothing has changed since"
        if step == "answer":
            # A skeptic that gave no review may still have objected in words.
            taken = [each.step for _, each in facts(now.events, StepTaken) if not each.skipped]
            if not (now.review.objections if now.review else "challenge" in taken):
                return "there is no objection"
        return ""

    def grounds_to_close(self) -> str:
        """The event of the root cause. Raises `RefusedError` while tests have confirmed none."""
        state = self.hypothesis_state
        if state.cause is None:
            if confirmed := state.in_state("confirmed"):
                raise RefusedError(
                    "No root cause has been named.", f"Call conclude for {confirmed[0].id} first."
                )
            raise RefusedError(
                "The panel cannot close: no test has confirmed a cause.",
                "Run the test that would, or decide to continue.",
            )
        if left := state.unexplained([state.hypotheses[name] for name in state.cause.hypotheses]):
            raise RefusedError(
                f"The panel cannot close: the cause does not account for {', '.join(left)}.",
                "Test whether it does, or look for a second cause; then conclude again.",
            )
        named = reversed(facts(self.events, RootCause))
        return next(event.id for event, cause in named if cause == state.cause)

    def grounds_to_give_up(self) -> list[str]:
        """The dead ends that this session has met. Raises `RefusedError` while there is none."""
        started = facts(self.events, PanelStarted)[-1][0]
        since = self.events[self.events.index(started) :]
        flags = [event.id for event, stuck in facts(since, Stuck) if stuck.rule in _DEAD_ENDS]
        if not flags and Findings.of(self.events).outcome != "not_reproduced":
            raise RefusedError(
                "The panel cannot give up early while it is not stuck.",
                "Test a hypothesis, or decide to continue.",
            )
        return flags

    def _since(self, step: StepName) -> Sequence[Event]:
        """The events after that step was last taken; all of them if it never was."""
        taken = [e for e, t in facts(self.events, StepTaken) if t.step == step and not t.skipped]
        return self.events[self.events.index(taken[-1]) :] if taken else self.events


def _is_evidence(event: Event) -> bool:
    return event.event_type == Message.TYPE and event.payload["to"] == PANEL
