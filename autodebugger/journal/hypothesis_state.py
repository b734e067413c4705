"""The protocol's state: a pure fold of a run's hypotheses, tests, reproductions and flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from autodebugger.journal.events import Event
from autodebugger.journal.facts import Hypothesis, ProblemSet, RootCause, RunStarted
from autodebugger.journal.facts.protocol import (
    MinimalReproduction,
    PlannedTest,
    RanTest,
    Reading,
    Stuck,
    SymptomNoted,
)
from autodebugger.journal.log import facts

MOST_LIVE = 5
MOST_UNDER_TEST = 3


class Revision(BaseModel, frozen=True):
    """One line of a hypothesis's log."""

    event: str
    by: str
    at: datetime
    state: str
    probability: float
    belief: float
    why: str


class TrackedHypothesis(Hypothesis, frozen=True):
    """A hypothesis as it stands, and how it came to."""

    log: tuple[Revision, ...]

    @property
    def event(self) -> str:
        return self.log[-1].event


@dataclass(frozen=True)
class Examination:
    """A test, with its result once it has one."""

    event: str
    plan: PlannedTest
    ran_event: str = ""
    ran: RanTest | None = None

    @property
    def readings(self) -> tuple[Reading, ...]:
        return self.ran.readings if self.ran else ()

    def says(self, hypothesis: str) -> str:
        return next((r.says for r in self.readings if r.hypothesis == hypothesis), "undecided")


@dataclass(frozen=True)
class HypothesisState:
    symptoms: dict[str, str]
    """R1 is the failing request, R2 and on the user's words for it; S1 and on were noted since."""
    hypotheses: dict[str, TrackedHypothesis]
    tests: dict[str, Examination]
    reproductions: tuple[tuple[Event, MinimalReproduction], ...]
    cause: RootCause | None
    """The latest one whose hypotheses have all stayed confirmed."""
    stuck: tuple[Stuck, ...]

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        tracked: dict[str, TrackedHypothesis] = {}
        for event, now in facts(events, Hypothesis):
            change = Revision(
                event=event.id,
                by=event.agent_id,
                at=event.timestamp,
                state=now.state,
                probability=now.probability,
                belief=now.belief,
                why=now.evidence,
            )
            earlier = tracked[now.id].log if now.id in tracked else ()
            tracked[now.id] = TrackedHypothesis(**dict(now), log=(*earlier, change))
        results = {ran.id: (event.id, ran) for event, ran in facts(events, RanTest)}
        return cls(
            symptoms=_stated(events) | {s.id: s.text for _, s in facts(events, SymptomNoted)},
            hypotheses=tracked,
            tests={
                plan.id: Examination(event.id, plan, *results.get(plan.id, ("", None)))
                for event, plan in facts(events, PlannedTest)
            },
            reproductions=tuple(facts(events, MinimalReproduction)),
            cause=_standing_cause(events),
            stuck=tuple(stuck for _, stuck in facts(events, Stuck)),
        )

    @property
    def stated(self) -> tuple[str, ...]:
        """The symptoms that describe the failing request."""
        return tuple(name for name in self.symptoms if name.startswith("R"))

    @property
    def live(self) -> list[TrackedHypothesis]:
        """The active hypotheses in the order to test them: the recalled, then likely and cheap."""
        tested = {p.hypothesis for test in self.tests.values() for p in test.plan.predictions}
        return sorted(
            self.in_state("active"),
            key=lambda h: (h.origin != "memory" or h.id in tested, -h.belief / h.cost),
        )

    def in_state(self, state: str) -> list[TrackedHypothesis]:
        return [each for each in self.hypotheses.values() if each.state == state]

    def unexplained(self, causes: Sequence[Hypothesis]) -> list[str]:
        return [name for name in self.symptoms if all(name not in h.explains for h in causes)]

    def reproduced_by(self, hypothesis: str) -> Examination | None:
        """The test that showed a cause in isolation, unless it has failed since."""
        own = [fact for _, fact in self.reproductions if fact.hypothesis == hypothesis]
        return self.tests[own[-1].test] if own and own[-1].status == "confirmed" else None

    @property
    def reproduction(self) -> MinimalReproduction | None:
        """A confirmed one that still stands, or else the latest."""
        last = {fact.hypothesis: fact for _, fact in self.reproductions}
        first = self.cause.hypotheses if self.cause else ()
        for name in (*first, *reversed(last)):
            if name in last and last[name].status == "confirmed":
                return last[name]
        return self.reproductions[-1][1] if self.reproductions else None


def _standing_cause(events: Sequence[Event]) -> RootCause | None:
    fallen = set()
    for event in reversed(events):
        if event.event_type == Hypothesis.TYPE and event.payload["state"] != "confirmed":
            fallen.add(event.payload["id"])
        elif event.event_type == RootCause.TYPE:
            cause = RootCause.model_validate(event.payload)
            if fallen.isdisjoint(cause.hypotheses):
                return cause
    return None


def _stated(events: Sequence[Event]) -> dict[str, str]:
    kinds = (RunStarted.TYPE, ProblemSet.TYPE)
    problems = [e.payload.get("problem") or {} for e in events if e.event_type in kinds]
    if not problems or not (repro := problems[-1].get("repro")):
        return {}
    said: object = next(
        (each["symptoms"] for each in reversed(problems) if each.get("symptoms")), []
    )
    texts = [f"The answer to {repro.get('method', 'GET')} {repro.get('path')}"]
    texts += map(str, said if isinstance(said, list) else [said])
    return {f"R{n}": text for n, text in enumerate(texts, 1)}
