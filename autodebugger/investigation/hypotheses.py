"""The playbook's hypotheses: each says that the fault is at one statement."""

from collections.abc import Iterable
from typing import Literal

from autodebugger.evidence.code import Place
from autodebugger.journal.facts import Hypothesis
from autodebugger.journal.log import facts
from autodebugger.tools.run import Run


class Hypotheses:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._held: dict[Place, tuple[str, Hypothesis]] = {}

    def active(self) -> list[Place]:
        return [place for place, (_, held) in self._held.items() if held.state == "active"]

    def propose(self, place: Place, statement: str, probability: float, *parents: str) -> None:
        if place not in self._held:
            taken = {known.id for _, known in facts(self._run.journal.events, Hypothesis)}
            new = Hypothesis(
                id=f"H{len(taken) + 1}",
                statement=statement,
                state="active",
                probability=probability,
            )
            self._held[place] = self._run.record(new, parents).id, new

    def update(
        self,
        place: Place,
        state: Literal["active", "confirmed", "rejected"],
        evidence: str,
        parents: Iterable[str],
        probability: float | None = None,
    ) -> str:
        """Returns the id of the event."""
        event, old = self._held[place]
        probability = old.probability if probability is None else probability
        new = old.model_copy(
            update={"state": state, "evidence": evidence, "probability": probability}
        )
        self._held[place] = self._run.record(new, [event, *parents]).id, new
        return self._held[place][0]
