"""What a store of events does, and the simplest one."""

import threading
from collections import Counter, defaultdict
from typing import Protocol

from autodebugger.journal.events import Draft, Event


class Store(Protocol):
    """Where events are kept. The store numbers them, so several writers can share a run."""

    def append(self, draft: Draft) -> Event: ...

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        """A run's events in order, without the first `after`."""

    def events_of_type(self, *types: str) -> list[Event]:
        """The events of these types in every run, by run and then in order."""


class MemoryStore:
    """Keeps events for as long as the process lives."""

    def __init__(self) -> None:
        self._runs: defaultdict[str, list[Event]] = defaultdict(list)
        self._sequence: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def append(self, draft: Draft) -> Event:
        with self._lock:
            events, agent = self._runs[draft.run_id], (draft.run_id, draft.agent_id)
            self._sequence[agent] += 1
            events.append(draft.numbered(len(events) + 1, self._sequence[agent]))
            return events[-1]

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        return self._runs[run_id][after:]

    def events_of_type(self, *types: str) -> list[Event]:
        with self._lock:
            runs = sorted(self._runs.items())
            return [event for _, run in runs for event in run if event.event_type in types]
