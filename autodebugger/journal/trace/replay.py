"""Playing a run again from its events alone: no tool is called, and no model is asked."""

from collections.abc import Callable

from pydantic import BaseModel

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event
from autodebugger.journal.references import Basis
from autodebugger.journal.state import State, advance, blank, sha256
from autodebugger.journal.store import JournalStore
from autodebugger.journal.trace.decisions import Deciding
from autodebugger.journal.trace.validation import basis_faults
from autodebugger.support.plaintext import one_line


class ReplayDifference(BaseModel, frozen=True):
    event: str | None
    agent_id: str
    logical_seq: int
    message: str

    def __str__(self) -> str:
        where = f"{self.agent_id} at {self.logical_seq}"
        return one_line(f"{f'{self.event} ({where})' if self.event else where}: {self.message}")


class JournalReplay(BaseModel):
    events: int = 0
    """How many were played with no difference."""
    event_hashes: int = 0
    saved_states: int = 0
    decisions: int = 0
    """How many were made again by their rules."""
    unknown_rules: list[str] = []
    states: dict[str, str] = {}
    """The hash that each agent reached."""
    difference: ReplayDifference | None = None


def replay(
    store: JournalStore, run_id: str, watch: Callable[[Event], None] = lambda _: None
) -> JournalReplay:
    """Stop at the first difference. `watch` gets each event that has none."""
    # States first: a run that is still going may save another in between.
    saved = {(each.agent_id, each.logical_seq): each.state for each in store.saved(run_id)}
    graph, done = Graph(store.events(run_id)), JournalReplay()
    states: dict[str, State] = {}
    played: set[str] = set()
    for event in graph.events:
        agent, seq = event.agent_id, event.logical_seq
        state = states[agent] = advance(states.get(agent) or blank(agent), event)
        fresh, kept = sha256(state), saved.pop((agent, seq), None)
        message = ""
        if absent := [parent for parent in event.causal_parent_ids if parent not in played]:
            message = f"Its parent {absent[0]} has not happened."
        elif event.state_hash and event.state_hash != fresh:
            message = (
                f"The state's hash is {fresh[:12]}, and the journal has {event.state_hash[:12]}: "
                "this event was edited, or the agent's event before it is gone."
            )
        elif kept is not None and sha256(kept) != fresh:
            parts = [k for k in state | kept if sha256(state.get(k)) != sha256(kept.get(k))]
            message = f"The saved state differs from a fresh fold in: {', '.join(parts)}."
        if message := message or _decide_again(graph, event, done):
            done.difference = ReplayDifference(
                event=event.id, agent_id=agent, logical_seq=seq, message=message
            )
            return done
        played.add(event.id)
        done.events += 1
        done.event_hashes += bool(event.state_hash)
        done.saved_states += kept is not None
        done.states[agent] = fresh
        watch(event)
    for agent, seq in list(saved)[:1]:
        message = "A state was saved here, but its event is gone."
        done.difference = ReplayDifference(
            event=None, agent_id=agent, logical_seq=seq, message=message
        )
    return done


def _decide_again(graph: Graph, event: Event, done: JournalReplay) -> str:
    if faults := basis_faults(graph, event):
        return faults[0].message
    if deciding := Deciding.of(graph, event):
        done.decisions += 1
        return deciding.disagreement()
    if (rule := Basis.of(event).rule) and rule not in done.unknown_rules:
        done.unknown_rules.append(rule)
    return ""
