"""The tokens and money that a run's models have used: a pure fold of its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from autodebugger.journal.events import Event
from autodebugger.journal.facts import ModelCall
from autodebugger.journal.log import facts
from autodebugger.support.plaintext import counted


@dataclass(frozen=True)
class Spending:
    requests: int
    input: int
    output: int
    estimated: bool
    """Whether any count of tokens is our estimate."""
    known_cost: float
    priced: bool
    """Whether `known_cost` covers every request."""

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        calls = [call for _, call in facts(events, ModelCall)]
        return cls(
            requests=len(calls),
            input=sum(call.input for call in calls),
            output=sum(call.output for call in calls),
            estimated=any(call.estimated for call in calls),
            known_cost=sum(call.cost or 0.0 for call in calls),
            priced=all(call.cost is not None for call in calls),
        )

    def __str__(self) -> str:
        tokens = self.tokens(self.input + self.output)
        return f"{counted(self.requests, 'request')}, {tokens} tokens, cost {self.cost}"

    @property
    def cost(self) -> str:
        return f"${self.known_cost:.4f}" if self.priced else "unknown"

    def tokens(self, count: int) -> str:
        return f"{'about ' if self.estimated else ''}{count:,}"


def spending_by_agent(events: Sequence[Event]) -> dict[str, Spending]:
    agents = dict.fromkeys(e.agent_id for e in events if e.event_type == ModelCall.TYPE)
    return {agent: Spending.of([e for e in events if e.agent_id == agent]) for agent in agents}
