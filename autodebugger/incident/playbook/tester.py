"""One symptom's hypotheses, and the tests of them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from autodebugger.incident.playbook.symptoms import IncidentSymptom
from autodebugger.incident.timeline.signals import Signal, Timeline
from autodebugger.investigation.protocol import beliefs, testing
from autodebugger.journal.facts.incident import Cited
from autodebugger.journal.facts.protocol import Check, PlannedTest, Prediction
from autodebugger.journal.hypothesis_state import MOST_LIVE, TrackedHypothesis
from autodebugger.session.debug_session import DebugSession

WEAK, FAIR, STRONG = 1.2, 3.0, 5.0
"""What support multiplies the odds by. From even odds, only a strong test confirms by itself."""
MEASURED = 0.9
"""The most reported for a cause: the benchmark's hit rate with a miss added, rounded down."""


@dataclass(frozen=True)
class Tested:
    supports: bool
    refutes: bool
    output: Any
    """`None` for a test that could not run."""
    result: str


@dataclass
class HypothesisTester:
    session: DebugSession
    timeline: Timeline
    event: str
    """The result that holds the timeline."""
    symptom: IncidentSymptom
    symptom_id: str
    deadline: float
    evidence: dict[str, list[Cited]] = field(default_factory=lambda: defaultdict(list))
    """For each hypothesis, what spoke for it."""

    def propose(self, statement: str, probability: float, *parents: str, **more: Any) -> str | None:
        """Its id; `None` for one that an earlier session rejected, or when too many are open."""
        state, said = (
            beliefs.hypothesis_state(self.session.run),
            self.session.run.redactor.text(statement),
        )
        if known := [tracked for tracked in state.hypotheses.values() if tracked.statement == said]:
            return known[-1].id if known[-1].state != "rejected" else None
        if len(state.live) >= MOST_LIVE:
            return None
        return beliefs.propose(
            self.session, statement, probability, [self.event, *parents], **more
        ).id

    def hypothesis(self, name: str) -> TrackedHypothesis:
        return beliefs.tracked(self.session.run, name)

    def test(
        self,
        hypothesis: str,
        question: str,
        tool: str,
        arguments: dict[str, Any],
        check: Check,
        *,
        weight: float = FAIR,
        decisive: bool = True,
        alternative: str | None = None,
        symptom_id: str = "",
    ) -> Tested:
        """`check` holds if the hypothesis is true, and fails if `alternative` is."""
        symptom = symptom_id or self.symptom_id
        predictions = [Prediction.that(hypothesis, check, symptom)]
        predictions += (
            [Prediction.that(alternative, check.opposite(), symptom)] if alternative else []
        )
        planned = PlannedTest(
            question=question,
            tool=tool,
            arguments=arguments,
            predictions=predictions,
            weight=weight,
            decisive=decisive,
            measured=MEASURED,
            # Screening every lead is routine. The playbook reviews the hypotheses once, at its end.
            trial=True,
        )
        done = testing.examine(self.session, planned, [self.event])
        if not (done.ran and done.ran.result):
            why = done.ran.detail if done.ran else ""
            self.session.run.say(f"Not tested: {question} {why}", warning=True)
            return Tested(False, False, None, "")
        says, result = done.says(hypothesis), done.ran.result
        output = self.session.run.journal.value(result)
        # A test that an earlier session has counted moves nothing, and still holds.
        again = testing.holds_again(self.session.run, done.plan, output)
        return Tested(says == "supports" or again, says == "refutes", output, result)

    def test_timing(
        self, hypothesis: str, cause: Signal, effect: Signal, *, weight: float = FAIR
    ) -> Tested:
        """The cause is new, comes shortly before the effect, and lasts as long."""
        return self.line_up(
            hypothesis,
            f"Does its timing fit {effect.label}?",
            cause,
            effect,
            Check(path="verdict", op="equals", value="fits"),
            weight=weight,
        )

    def line_up(
        self,
        hypothesis: str,
        question: str,
        cause: Signal,
        effect: Signal,
        check: Check,
        **how: Any,
    ) -> Tested:
        arguments = {"cause": cause.id, "effect": effect.id}
        return self.test(hypothesis, question, "line_up", arguments, check, **how)

    def cite(self, hypothesis: str, text: str, result: str) -> None:
        self.evidence[hypothesis].append(Cited(text=text, evidence=result))
