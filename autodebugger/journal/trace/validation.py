"""What can be wrong with a graph."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from pydantic import BaseModel, ValidationError

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.references import MISSING, Basis, Reference, parse_path
from autodebugger.journal.state import advance, blank, sha256
from autodebugger.journal.trace.decisions import Deciding, same, shown
from autodebugger.journal.trace.versions import version_faults
from autodebugger.support.errors import InputError

Kind = Literal[
    "duplicate_id",
    "missing_parent",
    "cycle",
    "bad_order",
    "result_without_call",
    "unbound_port",
    "false_copy",
    "wrong_decision",
    "unknown_version",
    "stale_version",
    "conflicting_version",
    "edited",
]


class Fault(BaseModel, frozen=True):
    kind: Kind
    event: str
    message: str

    def __str__(self) -> str:
        return f"{self.event}: {self.message}"


def validate(graph: Graph) -> list[Fault]:
    """Every fault. A call with no result is none: the run may have been killed."""
    faults = shape_faults(graph)
    for event in graph.events:
        faults += _result(graph, event)
        faults += basis_faults(graph, event) or _decision(graph, event)
    if not any(fault.kind == "cycle" for fault in faults):
        faults += (Fault(kind=k, event=e.id, message=m) for k, e, m in version_faults(graph))
    return [*faults, *_edits(graph)]


def shape_faults(graph: Graph) -> list[Fault]:
    """The faults that leave no graph to ask."""
    return [*_ids(graph), *_cycle(graph), *_order(graph)]


def basis_faults(graph: Graph, event: Event) -> list[Fault]:
    """Ports and copies that do not lead to a value of a parent."""
    try:
        basis = Basis.of(event)
        ports = {port: Reference.parse(source) for port, source in basis.ports.items()}
        copies = {parse_path(field): Reference.parse(to) for field, to in basis.exact.items()}
    except ValidationError as error:
        where, what = (first := error.errors()[0])["loc"], first["msg"]
        return [_fault("unbound_port", event, f"causal.{'.'.join(map(str, where))}: {what}.")]
    except InputError as error:
        return [_fault("unbound_port", event, error.problem)]
    faults = []
    if not ports and (event.event_type in ("decision", "merge") and event.causal_parent_ids):
        faults.append(_fault("unbound_port", event, f"The {event.event_type} names no port."))
    for port, source in ports.items():
        if why := _unbound(graph, event, source):
            faults.append(_fault("unbound_port", event, f"The port {port!r} is bound to {why}."))
    for path, source in copies.items():
        field = Reference(event.id, path)
        actual, original = graph.value(field), graph.value(source)
        if why := _unbound(graph, event, source):
            faults.append(_fault("false_copy", event, f"{field} is marked as a copy of {why}."))
        elif actual is MISSING or not same(actual, original):
            message = f"{field} is {shown(actual)}, but its source {source} is {shown(original)}."
            faults.append(_fault("false_copy", event, message))
    return faults


def _unbound(graph: Graph, event: Event, source: Reference) -> str:
    if graph.value(source) is MISSING:
        return f"{source}, which does not exist"
    return "" if source.event in event.causal_parent_ids else f"{source}, which is not a parent"


def _ids(graph: Graph) -> Iterator[Fault]:
    for name, count in Counter(event.id for event in graph.events).items():
        if count > 1:
            yield _fault("duplicate_id", graph[name], f"{count} events have this id.")
    for event in graph.events:
        for parent in event.causal_parent_ids:
            if parent not in graph.by_id:
                yield _fault("missing_parent", event, f"Its parent {parent!r} is an unknown id.")


def _cycle(graph: Graph) -> Iterator[Fault]:
    try:
        TopologicalSorter({e.id: e.causal_parent_ids for e in graph.events}).prepare()
    except CycleError as error:
        ring = error.args[1]
        way = " -> ".join(ring if len(ring) < 12 else [*ring[:5], "…", *ring[-5:]])
        yield _fault("cycle", graph[ring[0]], f"It is its own ancestor, by the cycle {way}.")


def _order(graph: Graph) -> Iterator[Fault]:
    taken: dict[tuple[str, int], Event] = {}
    for event in graph.events:
        if (first := taken.setdefault((event.agent_id, event.logical_seq), event)) is not event:
            yield _fault("bad_order", event, f"{first.id} has the same agent and logical_seq.")
        for parent in graph.parents(event):
            if parent.agent_id == event.agent_id and parent.logical_seq > event.logical_seq:
                yield _fault("bad_order", event, f"Its parent {parent.id} has a later logical_seq.")


def _result(graph: Graph, event: Event) -> Iterator[Fault]:
    if event.event_type == "tool_result":
        calls = [p for p in graph.parents(event) if p.event_type == "tool_call"]
        tool = event.payload.get("tool")
        if not any(tool is None or call.payload.get("tool") in (None, tool) for call in calls):
            message = f"No parent of this result is a call of {tool or 'a tool'}."
            yield _fault("result_without_call", event, message)


def _decision(graph: Graph, event: Event) -> list[Fault]:
    deciding = Deciding.of(graph, event)
    differs = deciding.disagreement() if deciding else ""
    return [_fault("wrong_decision", event, differs)] if differs else []


def _edits(graph: Graph) -> Iterator[Fault]:
    for agent, events in graph.by_agent().items():
        state = blank(agent)
        for event in events if any(event.state_hash for event in events) else ():
            state = advance(state, event)
            if event.state_hash and event.state_hash != sha256(state):
                message = f"It was edited, or an event of {agent} just before it is gone."
                yield _fault("edited", event, message)
                break


def _fault(kind: Kind, event: Event, message: str) -> Fault:
    return Fault(kind=kind, event=event.id, message=message)
