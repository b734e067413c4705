"""Reads and writes of shared state that do not fit together.

Only what an agent could know counts: its ancestors, and its own earlier events. A read that
merely came later than another agent's write is not stale.
"""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Literal

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.trace.decisions import same, shown

Found = tuple[Literal["unknown_version", "stale_version", "conflicting_version"], Event, str]
Writes = dict[tuple[str, int], Event]

READ, WRITE = "memory_read", "memory_write"


def version_of(event: Event) -> tuple[str, int] | None:
    """The name and the version in a read or a write."""
    name, version = event.payload.get("name"), event.payload.get("version")
    if event.event_type in (READ, WRITE) and isinstance(name, str) and type(version) is int:
        return name, version
    return None


def version_faults(graph: Graph) -> Iterator[Found]:
    uses = [event for event in graph.events if event.event_type in (READ, WRITE)]
    newest = _newest_known(graph) if uses else {}
    writes: Writes = {}
    for event in uses:
        if event.event_type == WRITE and (key := version_of(event)):
            writes.setdefault(key, event)
    for event in uses:
        if (key := version_of(event)) is None:
            yield "unknown_version", event, "It needs a `name` and a whole number as `version`."
            continue
        name, version = key
        known = newest.get(event.id, {}).get(name, 0)
        if event.event_type == WRITE:
            yield from _write(graph, event, key, known, writes)
        elif version and key not in writes:
            yield "unknown_version", event, f"Nothing wrote version {version} of {name!r}."
        elif version < known:
            message = f"It read version {version} of {name!r}, though it follows version {known}."
            yield "stale_version", event, message
        elif version:
            yield from _read(event, writes[key])


def _read(event: Event, write: Event) -> Iterator[Found]:
    read, written = event.payload.get("output"), write.payload.get("output")
    if write.id not in event.causal_parent_ids:
        yield "unknown_version", event, f"{write.id} wrote its version, but is not a parent."
    elif "output" in event.payload and not event.payload.get("origin") and not same(read, written):
        message = f"It read {shown(read)}, but {write.id} wrote that version as {shown(written)}."
        yield "conflicting_version", event, message


def _write(
    graph: Graph, event: Event, key: tuple[str, int], known: int, writes: Writes
) -> Iterator[Found]:
    name, version = key
    built_on = [
        seen[1] for p in graph.parents(event) if (seen := version_of(p)) and seen[0] == name
    ]
    if writes[key] is not event:
        message = f"{writes[key].id} wrote version {version} of {name!r} too."
        yield "conflicting_version", event, message
    elif version < known:
        message = f"It wrote version {version} of {name!r}, though it follows version {known}."
        yield "stale_version", event, message
    elif built_on and max(built_on) < version - 1 and (lost := writes.get((name, version - 1))):
        message = f"It builds on version {max(built_on)} of {name!r}, so {lost.id}'s write is lost."
        yield "conflicting_version", event, message


def _newest_known(graph: Graph) -> dict[str, dict[str, int]]:
    """For each event, the newest version of each name that was seen before it."""
    before = {event.id: [p.id for p in graph.parents(event)] for event in graph.events}
    for events in graph.by_agent().values():
        for earlier, later in pairwise(events):
            before[later.id].append(earlier.id)
    try:
        order = list(TopologicalSorter(before).static_order())
    except CycleError:  # The agents' own orders contradict the edges, which then count alone.
        before = {event.id: [p.id for p in graph.parents(event)] for event in graph.events}
        order = list(TopologicalSorter(before).static_order())
    known: dict[str, dict[str, int]] = {}
    after: dict[str, dict[str, int]] = {}
    for each in order:
        merged: dict[str, int] = {}
        for seen in map(after.__getitem__, before[each]):
            newer = {name: v for name, v in seen.items() if v > merged.get(name, 0)}
            merged = (merged | newer if newer else merged) if merged else seen
        known[each] = after[each] = merged
        if (key := version_of(graph[each])) and key[1] > merged.get(key[0], 0):
            after[each] = {**merged, key[0]: key[1]}
    return known
