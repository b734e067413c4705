"""Answers as lines of plain text."""

import json
from collections.abc import Iterator, Sequence

from autodebugger.journal.events import Event
from autodebugger.journal.references import Reference
from autodebugger.journal.trace.decisions import shown
from autodebugger.journal.trace.influence import Influence, Slice
from autodebugger.journal.trace.provenance import Provenance, ProvenanceLink
from autodebugger.journal.trace.queries import AgentInfo, Port, Reconstruction, Why
from autodebugger.journal.trace.replay import JournalReplay
from autodebugger.journal.trace.summary import label
from autodebugger.support.plaintext import counted

COARSE_STEPS = 3
"""How far the text of a provenance follows coarse links."""
_GROUPS_SHOWN = 8


def event_line(event: Event) -> str:
    parents = ", ".join(event.causal_parent_ids)
    return label(event, 80) + (parents and f"  <- {parents}")


def agent_lines(agents: Sequence[AgentInfo]) -> Iterator[str]:
    """A tree. An agent that several spawned stands under the first."""
    seen: set[str] = set()
    waiting = [(a, 0) for a in sorted(agents, key=lambda a: bool(a.spawned_by))][::-1]
    while waiting:
        agent, depth = waiting.pop()
        if agent.agent_id not in seen:
            seen.add(agent.agent_id)
            by, where = ", ".join(agent.spawned_by), ", ".join(agent.spawn_events)
            spawned = by and f", spawned by {by} at {where}"
            yield f"{'  ' * depth}{agent.agent_id}: {counted(agent.events, 'event')}{spawned}"
            children = (a for a in reversed(agents) if a.spawned_by[:1] == [agent.agent_id])
            waiting += ((child, depth + 1) for child in children)


def slice_lines(found: Slice) -> Iterator[str]:
    yield from map(event_line, found.events)
    yield ""
    yield f"{found.event} rests on {counted(len(found.events) - 1, 'event')}."
    if found.left_out:
        yield f"Left out, for no decision needed them: {', '.join(found.left_out)}."
    events = {event.id: event for event in found.events}
    for decision in found.decisions or ():
        yield ""
        yield label(events[decision.event])
        yield from (f"  {line}" for line in _influence(decision))


def _influence(found: Influence) -> Iterator[str]:
    if found.method == "declared":
        yield f"Declared dependence only. {found.reason}"
        return
    yield f"Evaluated again by the rule {found.rule}."
    yield f"Needed: {', '.join(found.needed) or 'none alone'}"
    for group in found.together[:_GROUPS_SHOWN]:
        yield f"Matter only together: {' + '.join(group)}"
    if more := len(found.together[_GROUPS_SHOWN:]):
        yield f"And {counted(more, 'more group')}; --format json lists them."
    if found.unneeded:
        yield f"Not needed: {', '.join(found.unneeded)}"
    if not found.complete:
        yield "There are too many inputs to try every group; those kept give the same answer."


def why_lines(found: Why) -> Iterator[str]:
    events = {event.id: event for event in found.events}
    yield label(events[found.event], 200)
    yield {
        "rule": f"Decided by code, with the rule {found.rule}.",
        "declared": "Its ports are declared dependence only: it has no rule to evaluate again.",
        "no_ports": f"It names no ports, {'only' if found.ports else 'and has no'} parents.",
    }[found.made_by]
    seen: set[str] = set()
    by_event: dict[str, list[Port]] = {}
    # Short chains first, so that each event stands under the port that it is nearest to.
    for port in sorted(found.ports, key=lambda port: (port.name is None, len(port.chain))):
        by_event.setdefault(Reference.parse(port.source).event, []).append(port)
    for ports in by_event.values():
        yield ""
        for port in ports:
            name = "parent" if port.name is None else f"port {port.name}"
            value = f" = {shown(port.value)}" if Reference.parse(port.source).path else ""
            yield f"{name} <- {port.source}{value}"
        new = [each for each in ports[0].chain if each not in seen]
        yield from (f"  {event_line(events[each])}" for each in new)
        if above := len(ports[0].chain) - len(new):
            yield f"  {'and ' if new else ''}{counted(above, 'event')} shown above"
        seen.update(new)


def state_lines(found: Reconstruction) -> Iterator[str]:
    yield f"{found.agent_id} at {found.logical_seq}"
    yield f"sha256 {found.sha256}"
    yield from json.dumps(found.state, indent=2, sort_keys=True, ensure_ascii=False).split("\n")
    if not (verified := found.verified):
        return
    if verified.mismatch:
        yield f"Not verified. {verified.mismatch}"
    elif verified.event_hashes or verified.saved_states:
        hashes = _hashes(verified.event_hashes, verified.saved_states)
        yield f"Verified: a fresh fold matches {hashes}."
    else:
        yield "Nothing to verify: the graph holds no hashes."


def provenance_lines(found: Provenance) -> Iterator[str]:
    events = {event.id: event for event in found.events}
    sources: dict[str, list[ProvenanceLink]] = {}
    for link in found.links:
        sources.setdefault(link.field, []).append(link)
    yield f"{found.field} = {shown(found.value, 200)}"
    yield f"  in {label(events[Reference.parse(found.field).event])}"
    # Links come nearest first, so a source is opened where it is nearest.
    nearest = {link.source: link for link in reversed(found.links)}
    waiting, cut = [(link, 0, 0) for link in reversed(sources.get(found.field, []))], False
    while waiting:
        link, depth, coarse = waiting.pop()
        source, indent = Reference.parse(link.source), "  " * min(depth + 1, 20)
        how = f" for {link.part}" if link.part else f", port {link.port}" if link.port else ""
        if source.path or link.kind == "exact":
            yield f"{indent}{link.kind}{how} <- {link.source} = {shown(link.value)}"
            yield f"{indent}  in {label(events[source.event], 60)}"
        else:
            yield f"{indent}{link.kind}{how} <- {label(events[source.event], 60)}"
        coarse += link.kind == "coarse"
        for further in reversed(
            sources.get(link.source, []) if nearest[link.source] is link else []
        ):
            if coarse < COARSE_STEPS or further.kind == "exact":
                waiting.append((further, depth + 1, coarse))
            else:
                cut = True
    yield ""
    if found.origin == found.field:
        yield "It is not marked as a copy of any one field."
    else:
        yield f"It is an exact copy of {found.origin}."
    if cut:
        yield f"Coarse links are followed for {COARSE_STEPS} steps; --format json has them all."


def replay_lines(done: JournalReplay) -> Iterator[str]:
    if done.difference:
        yield f"The replay differs after {counted(done.events, 'event')}, at {done.difference}"
        return
    yield from (f"{state}  {agent}" for agent, state in done.states.items())
    again = f"{counted(done.decisions, 'decision')} made again"
    if done.event_hashes or done.saved_states:
        same = f"matches {_hashes(done.event_hashes, done.saved_states)}"
    else:
        same = "had no hashes to compare"
    yield f"The replay of {counted(done.events, 'event')}, with {again}, {same}."
    if done.unknown_rules:
        yield f"Rules that are not known here were not run: {', '.join(done.unknown_rules)}."


def _hashes(events: int, saved: int) -> str:
    return f"the state hash at {counted(events, 'event')} and {counted(saved, 'saved state')}"
