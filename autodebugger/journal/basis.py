"""What an event says about how it used its parents: `payload.causal`."""

from typing import Any, Self

from pydantic import BaseModel

from autodebugger.journal.events import Event
from autodebugger.journal.references import CAUSAL, Reference


class Basis(BaseModel, frozen=True, extra="forbid"):
    """Every reference in it is to a parent of the event."""

    ports: dict[str, str] = {}
    """The inputs of a decision or a merge, each a reference."""
    rule: str = ""
    """The registered rule that computed the output from the ports. A model's decision has none."""
    given: dict[str, Any] = {}
    """The rule's other arguments, such as a threshold."""
    exact: dict[str, str] = {}
    """For a field of the output, the reference that it is a copy of. `""` is the whole output."""

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls.model_validate(event.payload.get(CAUSAL, {}))

    @property
    def events(self) -> list[str]:
        return [Reference.parse(r).event for r in (*self.ports.values(), *self.exact.values())]
