"""What a store of events does, and the simplest one."""

import threading
from collections.abc import Iterable
from typing import Protocol

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.events import Event, EventDraft
from autodebugger.journal.state import SAVE_EVERY, Saved, State, advance, blank, fold, sha256
from autodebugger.support.errors import UnreachableError


class Away(UnreachableError):
    """A store's server does not answer just now."""


class JournalStore(Protocol):
    """Where events are kept. The store numbers them, so several writers can share a run."""

    def append(self, draft: EventDraft) -> Event: ...

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        """A run's events in order, without the first `after`."""

    def events_of_type(self, *types: str) -> list[Event]:
        """The events of these types in every run of the project, by run and then in order."""

    def slice(self, run_id: str, event_id: str) -> list[Event]:
        """An event and its ancestors, in order. An unknown id is an `InputError`."""

    def state(self, run_id: str, agent: str, logical_seq: int) -> State:
        """An agent's state after its events up to `logical_seq`, from the nearest saved one."""

    def saved(self, run_id: str) -> list[Saved]:
        """The states that were saved in a run, by agent and then in order."""

    def close(self) -> None:
        """Let go of files and connections. The store takes them again when it is next used."""


def seal(draft: EventDraft, position: int, before: State) -> tuple[Event, State]:
    """Make `draft` the next event of its agent, whose state is `before`."""
    event = draft.numbered(position, before["logical_seq"] + 1)
    state = advance(before, event)
    return event.model_copy(update={"state_hash": sha256(state)}), state


def to_save(state: State) -> Saved | None:
    if sum(state["counts"].values()) % SAVE_EVERY:
        return None
    return Saved(agent_id=state["agent_id"], logical_seq=state["logical_seq"], state=state)


class MemoryStore:
    """Keeps events for as long as the process lives."""

    def __init__(self) -> None:
        self._runs: dict[str, list[Event]] = {}
        self._saved: dict[str, list[Saved]] = {}
        self._states: dict[tuple[str, str], State] = {}
        self._lock = threading.RLock()

    def append(self, draft: EventDraft) -> Event:
        with self._lock:
            position = len(self._runs.get(draft.run_id, ())) + 1
            event, state = seal(draft, position, self._latest(draft))
            self._keep(event, state)
            return event

    def extend(self, events: Iterable[Event]) -> None:
        """Take events that another store has numbered."""
        with self._lock:
            for event in events:
                self._keep(event, advance(self._latest(event), event))

    def load(self, run_id: str, events: Iterable[Event], saved: Iterable[Saved]) -> None:
        """Take a whole run as it is, to be asked and not appended to."""
        self._runs[run_id], self._saved[run_id] = list(events), list(saved)

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        return self._runs.get(run_id, [])[after:]

    def events_of_type(self, *types: str) -> list[Event]:
        with self._lock:
            runs = sorted(self._runs.items())
            return [event for _, run in runs for event in run if event.event_type in types]

    def slice(self, run_id: str, event_id: str) -> list[Event]:
        return Graph(self.events(run_id)).slice(event_id)

    def state(self, run_id: str, agent: str, logical_seq: int) -> State:
        own = Graph(self.events(run_id)).by_agent().get(agent, [])
        own = [event for event in own if event.logical_seq <= logical_seq]
        for saved in reversed(self.saved(run_id)):
            if saved.agent_id == agent and saved.logical_seq <= logical_seq:
                return fold(saved.state, (e for e in own if e.logical_seq > saved.logical_seq))
        return fold(blank(agent), own)

    def saved(self, run_id: str) -> list[Saved]:
        return sorted(self._saved.get(run_id, []), key=lambda s: (s.agent_id, s.logical_seq))

    def close(self) -> None:
        pass

    def _latest(self, draft: EventDraft) -> State:
        return self._states.get((draft.run_id, draft.agent_id)) or blank(draft.agent_id)

    def _keep(self, event: Event, state: State) -> None:
        self._runs.setdefault(event.run_id, []).append(event)
        self._states[event.run_id, event.agent_id] = state
        if saved := to_save(state):
            self._saved.setdefault(event.run_id, []).append(saved)
