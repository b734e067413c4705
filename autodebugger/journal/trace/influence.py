"""Which of a decision's inputs made a difference, found by deciding again without them."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations
from math import comb
from typing import Literal

from pydantic import BaseModel

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.references import Basis, Reference
from autodebugger.journal.state import canonical
from autodebugger.journal.trace.decisions import Deciding, RuleFailure

MOST_TRIES = 4096
"""For one decision. That covers every combination of 12 inputs."""

Ports = frozenset[str]


class Influence(BaseModel, frozen=True):
    event: str
    method: Literal["re-evaluated", "declared"]
    """`declared` is dependence only: nothing was tested, and every input is kept."""
    reason: str = ""
    """Why it is only declared."""
    rule: str = ""
    needed: list[str] = []
    """Without any one of these, the answer changes."""
    together: list[list[str]] = []
    """The answer changes without all of such a group, and not without only some of it."""
    unneeded: list[str] = []
    complete: bool = True
    """False if there were too many inputs to try every group."""


class Slice(BaseModel, frozen=True):
    event: str
    events: list[Event]
    decisions: list[Influence] | None = None
    left_out: list[str] | None = None
    """The ancestors that only unneeded inputs led to."""


def minimal_slice(graph: Graph, event_id: str) -> Slice:
    """The slice without what only unneeded inputs lead to, at every decision on the way."""
    found: dict[str, Influence] = {}

    def follow(event: Event) -> Iterable[str]:
        basis = Basis.of(event)
        if basis.ports or event.id == event_id:
            found[event.id] = each = influence(graph, event)
            if each.method == "re-evaluated":
                kept = (to for port, to in basis.ports.items() if port not in each.unneeded)
                return [Reference.parse(source).event for source in kept]
        return event.causal_parent_ids

    events = graph.slice(event_id, follow)
    ids = {event.id for event in events}
    return Slice(
        event=event_id,
        events=events,
        decisions=[found[event.id] for event in reversed(events) if event.id in found],
        left_out=[event.id for event in graph.slice(event_id) if event.id not in ids],
    )


def influence(graph: Graph, event: Event) -> Influence:
    deciding, basis = Deciding.of(graph, event), Basis.of(event)
    if reason := deciding.disagreement() if deciding else _why_declared(event, basis):
        return Influence(event=event.id, method="declared", reason=reason, rule=basis.rule)
    assert deciding
    answer, ports = canonical(deciding.without()), list(deciding.inputs)

    @cache
    def changes(gone: Ports) -> bool:
        other = deciding.without(gone)
        return isinstance(other, RuleFailure) or canonical(other) != answer

    needed = [port for port in ports if changes(frozenset([port]))]
    groups, complete = _groups([port for port in ports if port not in needed], changes)
    kept = {*needed, *(port for group in groups for port in group)}
    return Influence(
        event=event.id,
        method="re-evaluated",
        rule=basis.rule,
        needed=needed,
        together=[[port for port in ports if port in group] for group in groups],
        unneeded=[port for port in ports if port not in kept],
        complete=complete,
    )


def _groups(spare: list[str], changes: Callable[[Ports], bool]) -> tuple[list[Ports], bool]:
    """The smallest sets whose loss changes the answer, and whether those are all of them."""
    groups: list[Ports] = []
    tries = 0
    for size in range(2, len(spare) + 1):
        if (tries := tries + comb(len(spare), size)) > MOST_TRIES:
            break
        smaller = tuple(groups)
        for gone in map(frozenset, combinations(spare, size)):
            if not any(group <= gone for group in smaller) and changes(gone):
                groups.append(gone)
    else:
        return groups, True
    # Too many to try: find groups one at a time, until the inputs that are kept decide alone.
    while changes(gone := frozenset(spare).difference(*groups)):
        for port in spare:
            if port in gone and changes(gone - {port}):
                gone -= {port}
        groups.append(gone)
    return groups, False


def _why_declared(event: Event, basis: Basis) -> str:
    if basis.rule:
        return f"Its rule {basis.rule!r} is not known here."
    if event.event_type == "merge":
        return "A merge has no rule to evaluate."
    if basis.ports:
        return "It has no rule to evaluate again, as when a model or a person decides."
    if event.event_type == "model_call":
        return "A model's choice cannot be evaluated again."
    return "It is not a decision with a rule."
