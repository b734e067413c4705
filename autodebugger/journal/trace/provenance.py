"""Where a field came from."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.references import MISSING, Basis, Reference, parse_path
from autodebugger.journal.trace.versions import READ, WRITE, version_of
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import one_line

Kind = Literal["exact", "coarse"]


class ProvenanceLink(BaseModel, frozen=True):
    """`exact`: the field is an unchanged copy of its source. `coarse`: it may derive from it."""

    field: str
    source: str
    kind: Kind
    port: str = ""
    part: str = ""
    """The part of `field` that is the copy, where that is not all of it."""
    value: Any = None
    """The source's value, where the source is a field or the link is exact."""


class Provenance(BaseModel, frozen=True):
    field: str
    value: Any
    origin: str
    """Where the unbroken line of exact links ends: the field itself if there is none."""
    links: list[ProvenanceLink]
    """Nearest first."""
    events: list[Event]


def provenance(graph: Graph, field: Reference) -> Provenance:
    graph[field.event]
    if (value := graph.value(field)) is MISSING:
        raise _no_field(graph, field)
    links, origin, seen, waiting = [], field, {field}, deque([field])
    while waiting:
        here = waiting.popleft()
        for source, kind, port, part in _sources(graph, here):
            actual = graph.value(source) if source.path or kind == "exact" else None
            link = ProvenanceLink(
                field=str(here),
                source=str(source),
                kind=kind,
                port=port,
                part=part,
                value=None if actual is MISSING else actual,
            )
            links.append(link)
            if here == origin and kind == "exact" and not part:
                origin = source
            if source not in seen:
                seen.add(source)
                waiting.append(source)
    used = {reference.event for reference in seen}
    events = [event for event in graph.events if event.id in used]
    return Provenance(field=str(field), value=value, origin=str(origin), links=links, events=events)


def _sources(graph: Graph, field: Reference) -> Iterator[tuple[Reference, Kind, str, str]]:
    event, path = graph[field.event], field.path
    basis = Basis.of(event)
    copies = {parse_path(name): Reference.parse(source) for name, source in basis.exact.items()}
    if event.event_type == READ and not event.payload.get("origin"):
        for parent in graph.parents(event):
            if parent.event_type == WRITE and version_of(parent) == version_of(event):
                copies.setdefault((), Reference(parent.id))
    if whole := [copied for copied in copies if path[: len(copied)] == copied]:
        source = copies[copied := max(whole, key=len)]
        yield Reference(source.event, source.path + path[len(copied) :]), "exact", "", ""
        return
    named = set()
    for copied, source in copies.items():
        if copied[: len(path)] == path:
            named.add(source.event)
            yield source, "exact", "", str(Reference(event.id, copied))
    for port, bound in basis.ports.items():
        named.add((source := Reference.parse(bound)).event)
        yield source, "coarse", port, ""
    for parent in graph.parents(event):
        if parent.id not in named:
            yield Reference(parent.id), "coarse", "", ""


def _no_field(graph: Graph, field: Reference) -> InputError:
    known = field
    while (actual := graph.value(known)) is MISSING:
        known = Reference(known.event, known.path[:-1])
    if isinstance(actual, dict) and actual:
        has = f"the fields {one_line(', '.join(actual), 300)}"
    else:
        has = (
            f"items 0 to {len(actual) - 1}" if isinstance(actual, list) and actual else "no fields"
        )
    return InputError(f"There is no field {field}.", f"{known} has {has}.")
