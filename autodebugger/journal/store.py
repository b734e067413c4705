"""Stores for events."""

from autodebugger.journal.events import Event


class MemoryStore:
    """Keeps events for as long as the process lives."""

    def __init__(self) -> None:
        self._events: list[Event] = []

    def append(self, event: Event) -> None:
        self._events.append(event)

    def events(self, run_id: str) -> list[Event]:
        return [event for event in self._events if event.run_id == run_id]
