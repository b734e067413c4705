"""Making a journalled decision again, with all of its inputs or only some."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import to_jsonable_python

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.references import MISSING, Basis, Reference, output_of
from autodebugger.journal.rules import Rule, find_rule
from autodebugger.journal.trace.summary import compact
from autodebugger.support.plaintext import one_line
from autodebugger.support.redaction import MARK


def shown(value: Any, width: int = 80) -> str:
    return "nothing" if value is MISSING else one_line(compact(value), width)


def same(one: Any, other: Any) -> bool:
    """Equal as JSON. Redaction goes by names too, so it may hide a value in only one of them."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if any(isinstance(value, str) and MARK in value for value in (one, other)):
        return True
    equal = one == other or (one != one and other != other)
    return bool(equal) and isinstance(one, bool) == isinstance(other, bool)


@dataclass(frozen=True)
class RuleFailure:
    """A rule could not decide."""

    error: str


@dataclass(frozen=True)
class Deciding:
    """A decision whose rule is known, with the values at its ports."""

    event: Event
    basis: Basis
    rule: Rule
    inputs: dict[str, Any]

    @classmethod
    def of(cls, graph: Graph, event: Event) -> Self | None:
        basis = Basis.of(event)
        if not basis.rule or (rule := find_rule(basis.rule)) is None:
            return None
        values = {port: graph.value(Reference.parse(to)) for port, to in basis.ports.items()}
        return cls(event, basis, rule, {k: v for k, v in values.items() if v is not MISSING})

    def without(self, ports: Collection[str] = ()) -> Any:
        """The rule's answer, or `RuleFailure`."""
        left = {port: value for port, value in self.inputs.items() if port not in ports}
        try:
            return to_jsonable_python(self.rule(left, **self.basis.given))
        except Exception as error:  # A rule need not cope with an input that is gone.
            return RuleFailure(f"{type(error).__name__}: {error}")

    def disagreement(self) -> str:
        """How the rule's answer now differs from the journalled one; empty if it does not."""
        answer, recorded = self.without(), output_of(self.event)
        if isinstance(answer, RuleFailure):
            return f"The rule {self.basis.rule} now fails with {one_line(answer.error, 200)}."
        if isinstance(answer, dict) and isinstance(recorded, dict):
            differing = [k for k in answer if not same(answer[k], recorded.get(k, MISSING))]
            answer = {field: answer[field] for field in differing}
            recorded = {field: recorded[field] for field in differing if field in recorded}
        if same(answer, recorded):
            return ""
        return f"The rule {self.basis.rule} gives {shown(answer)}, not {shown(recorded)}."
