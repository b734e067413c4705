"""Who took part in a run, what an event rests on, and what an agent knew."""

from typing import Any, Literal

from pydantic import BaseModel

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.references import Basis, Reference
from autodebugger.journal.state import State, advance, blank, sha256
from autodebugger.journal.store import JournalStore
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import one_line


class AgentInfo(BaseModel, frozen=True):
    agent_id: str
    events: int
    last_seq: int
    spawned_by: list[str]
    spawn_events: list[str]


def agents(graph: Graph) -> list[AgentInfo]:
    """In the order of their first events. One that was spawned and did nothing comes last."""
    own = graph.by_agent()
    spawns: dict[str, list[Event]] = {}
    for event in graph.events:
        if event.event_type == "agent_spawn" and isinstance(event.payload.get("agent"), str):
            spawns.setdefault(event.payload["agent"], []).append(event)
    return [
        AgentInfo(
            agent_id=name,
            events=len(own.get(name, ())),
            last_seq=own[name][-1].logical_seq if name in own else 0,
            spawned_by=list(dict.fromkeys(event.agent_id for event in spawns.get(name, ()))),
            spawn_events=[event.id for event in spawns.get(name, ())],
        )
        for name in dict.fromkeys([*own, *spawns])
    ]


class Port(BaseModel, frozen=True):
    name: str | None
    """`None` for a parent that is bound to no port."""
    source: str
    value: Any = None
    chain: list[str]
    """The source's event and its ancestors, newest first."""


class Why(BaseModel, frozen=True):
    event: str
    made_by: Literal["rule", "declared", "no_ports"]
    rule: str
    ports: list[Port]
    events: list[Event]


def why(graph: Graph, event_id: str) -> Why:
    event = graph[event_id]
    basis = Basis.of(event)
    bound = {name: Reference.parse(source) for name, source in basis.ports.items()}

    def chain(start: str) -> list[str]:
        return [each.id for each in reversed(graph.slice(start))]

    ports = [
        Port(name=name, source=str(to), value=graph.value(to), chain=chain(to.event))
        for name, to in bound.items()
    ]
    used = {to.event for to in bound.values()}
    ports += (
        Port(name=None, source=parent.id, chain=chain(parent.id))
        for parent in graph.parents(event)
        if parent.id not in used
    )
    return Why(
        event=event_id,
        made_by="rule" if basis.rule else "declared" if bound else "no_ports",
        rule=basis.rule,
        ports=ports,
        events=graph.slice(event_id),
    )


class Mismatch(BaseModel, frozen=True):
    """A stored hash that a fresh fold does not reach."""

    agent_id: str
    logical_seq: int
    event: str | None
    of: Literal["event", "saved_state"]
    stored: str
    fresh: str

    def __str__(self) -> str:
        what = f"the state after {self.event}" if self.of == "event" else "the saved state"
        return one_line(
            f"{self.agent_id} at {self.logical_seq}: {what} has the hash {self.stored[:12]} in "
            f"the journal, and {self.fresh[:12] or 'no event'} by a fresh fold."
        )


class Verified(BaseModel, frozen=True):
    event_hashes: int
    saved_states: int
    mismatch: Mismatch | None


class Reconstruction(BaseModel, frozen=True):
    agent_id: str
    logical_seq: int
    sha256: str
    state: State
    verified: Verified | None = None


def reconstruct(
    store: JournalStore, run_id: str, agent: str, logical_seq: int | None, *, verify: bool = False
) -> Reconstruction:
    """An agent's state after its event `logical_seq`, or its last. `verify` reads the whole run."""
    state = store.state(run_id, agent, 2**63 if logical_seq is None else logical_seq)
    if state["last_event"] is None or logical_seq not in (None, state["logical_seq"]):
        known = Graph(store.events(run_id)).by_agent()
        if agent not in known:
            names = one_line(", ".join(known), 300)
            raise InputError(f"There is no agent {agent!r}.", f"The agents are {names}.")
        if logical_seq != 0:
            first, last = known[agent][0].logical_seq, known[agent][-1].logical_seq
            raise InputError(
                f"{agent} has no event with logical_seq {logical_seq}.",
                f"Its events go from {first} to {last}.",
            )
    return Reconstruction(
        agent_id=agent,
        logical_seq=state["logical_seq"],
        sha256=sha256(state),
        state=state,
        verified=_verify(store, run_id, agent, state["logical_seq"]) if verify else None,
    )


def _verify(store: JournalStore, run_id: str, agent: str, last: int) -> Verified:
    """Fold from the agent's first event, and compare every stored hash up to `last`."""
    state, fresh, found = blank(agent), {}, []
    own = Graph(store.events(run_id)).by_agent().get(agent, [])
    own = [event for event in own if event.logical_seq <= last]
    for event in own:
        state = advance(state, event)
        fresh[event.logical_seq] = sha256(state)
    saved = [s for s in store.saved(run_id) if s.agent_id == agent and s.logical_seq <= last]
    hashed = [event for event in own if event.state_hash]
    found += [(e.logical_seq, e.id, e.state_hash) for e in hashed]
    found += [(s.logical_seq, "", sha256(s.state)) for s in saved]
    mismatches = (
        Mismatch(
            agent_id=agent,
            logical_seq=seq,
            event=event or None,
            of="event" if event else "saved_state",
            stored=stored,
            fresh=fresh.get(seq, ""),
        )
        for seq, event, stored in sorted(found, key=lambda each: each[0])
        if stored != fresh.get(seq)
    )
    return Verified(
        event_hashes=len(hashed), saved_states=len(saved), mismatch=next(mismatches, None)
    )
