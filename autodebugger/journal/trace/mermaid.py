"""Answers as Mermaid flowcharts. Arrows run from a cause to its effect."""

import re
from collections.abc import Collection, Sequence

from autodebugger.journal.events import Event
from autodebugger.journal.references import CAUSAL, ID, Reference
from autodebugger.journal.trace.influence import Slice
from autodebugger.journal.trace.provenance import Provenance
from autodebugger.journal.trace.queries import AgentInfo
from autodebugger.journal.trace.summary import summary
from autodebugger.support.plaintext import counted, one_line

_WIDTH = 48


def events_chart(events: Sequence[Event], marked: Collection[str] = ()) -> str:
    """A box for each agent, and ports as the labels of edges."""
    nodes = {event.id: f"n{n}" for n, event in enumerate(events)}
    boxes: dict[str, list[str]] = {}
    edges = []
    for event in events:
        ports = _ports(event)
        words = _quoted(f"{event.id} {event.event_type}", summary(event, _WIDTH))
        shape = f"{{{{{words}}}}}" if ports else f"[{words}]"
        boxes.setdefault(event.agent_id, []).append(f"    {nodes[event.id]}{shape}")
        for parent in filter(nodes.__contains__, event.causal_parent_ids):
            named = f"|{_quoted(', '.join(ports[parent]))}|" if parent in ports else ""
            edges.append(f"  {nodes[parent]} -->{named} {nodes[event.id]}")
    lines = []
    for n, (agent, inside) in enumerate(boxes.items()):
        lines += [f"  subgraph a{n}[{_quoted(agent)}]", *inside, "  end"]
    return _chart([*lines, *edges], [nodes[each] for each in marked if each in nodes])


def slice_chart(found: Slice) -> str:
    """With a note on each decision whose inputs matter only together, or were not tested."""
    nodes = {event.id: f"n{n}" for n, event in enumerate(found.events)}
    lines = [events_chart(found.events, [found.event])]
    for n, decision in enumerate(found.decisions or ()):
        notes = [f"only together: {' and '.join(group)}" for group in decision.together[:8]]
        notes += [f"not needed: {', '.join(decision.unneeded)}"] if decision.unneeded else []
        notes += ["declared dependence only"] if decision.method == "declared" else []
        if notes:
            lines.append(f"  note{n}([{_quoted(*notes)}]) -.- {nodes[decision.event]}")
    return "\n".join(lines)


def agents_chart(agents: Sequence[AgentInfo]) -> str:
    nodes = {agent.agent_id: f"a{n}" for n, agent in enumerate(agents)}
    lines = [
        f"  {nodes[agent.agent_id]}[{_quoted(agent.agent_id, counted(agent.events, 'event'))}]"
        for agent in agents
    ]
    lines += (f"  {nodes[by]} --> {nodes[a.agent_id]}" for a in agents for by in a.spawned_by)
    return _chart(lines)


def provenance_chart(found: Provenance) -> str:
    """Exact links are thick, and coarse ones dotted."""
    events = {event.id: event for event in found.events}
    fields = dict.fromkeys([found.field, *(link.source for link in found.links)])
    nodes, lines = {field: f"n{n}" for n, field in enumerate(fields)}, []
    for field, node in nodes.items():
        event = events[Reference.parse(field).event]
        words = _quoted(field, f"{event.agent_id} {event.event_type}", summary(event, _WIDTH))
        lines.append(f"  {node}[{words}]")
    for link in found.links:
        arrow = "==>" if link.kind == "exact" else "-.->"
        words = _quoted(": ".join(filter(None, (link.kind, link.port or link.part))))
        lines.append(f"  {nodes[link.source]} {arrow}|{words}| {nodes[link.field]}")
    return _chart(lines, [nodes[found.field]])


def _ports(event: Event) -> dict[str, list[str]]:
    """The names of the ports that each parent feeds. It takes a graph that is not valid too."""
    causal = event.payload.get(CAUSAL)
    ports = causal.get("ports") if isinstance(causal, dict) else None
    found: dict[str, list[str]] = {}
    for name, source in ports.items() if isinstance(ports, dict) else ():
        if parent := ID.match(str(source)):
            found.setdefault(parent[0], []).append(name)
    return found


def _chart(lines: Sequence[str], marked: Sequence[str] = ()) -> str:
    styles = [f"  style {node} stroke-width:4px" for node in marked]
    return "\n".join(["flowchart TD", *lines, *styles])


def _quoted(*lines: str) -> str:
    """Whatever Mermaid, Markdown or HTML could read as syntax becomes an entity code."""
    safe = (
        re.sub(r"[^\w .,/=?{}()'-]", lambda m: f"#{ord(m[0])};", one_line(line)) for line in lines
    )
    return f'"{"<br/>".join(filter(None, safe)) or " "}"'
