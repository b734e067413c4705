"""One run's journal: append events, and read them back."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from autodebugger.journal.events import Event
from autodebugger.journal.facts import Fact
from autodebugger.redaction import Redactor

F = TypeVar("F", bound=Fact)


class Store(Protocol):
    """Where events are kept."""

    def append(self, event: Event) -> None: ...

    def events(self, run_id: str) -> list[Event]: ...


class Journal:
    """Safe to share between threads. Every payload is redacted before anything sees it."""

    def __init__(self, store: Store, run_id: str, redactor: Redactor) -> None:
        self.run_id = run_id
        self.events = store.events(run_id)
        self.listeners: list[Callable[[Event], None]] = []
        self._store = store
        self._redactor = redactor
        self._sequence = Counter(event.agent_id for event in self.events)
        self._lock = threading.RLock()

    def record(self, fact: Fact, agent: str, parents: Iterable[str] = ()) -> Event:
        """Append `fact`. `parents` are the events that it really used."""
        payload = self._redactor.data(fact.model_dump(mode="json"))
        with self._lock:
            event = Event(
                id=f"e{len(self.events) + 1}",
                run_id=self.run_id,
                agent_id=agent,
                logical_seq=self._sequence[agent] + 1,
                event_type=fact.TYPE,
                timestamp=datetime.now(UTC),
                causal_parent_ids=tuple(dict.fromkeys(parents)),
                payload=payload,
            )
            self._store.append(event)
            self._sequence[agent] += 1
            self.events.append(event)
            for listener in self.listeners:
                listener(event)
        return event


def facts(events: Sequence[Event], kind: type[F]) -> list[tuple[Event, F]]:
    """The facts of one kind, oldest first, each with its event."""
    return [(e, kind.model_validate(e.payload)) for e in events if e.event_type == kind.TYPE]


def latest(events: Sequence[Event], kind: type[F]) -> F | None:
    found = next((e for e in reversed(events) if e.event_type == kind.TYPE), None)
    return kind.model_validate(found.payload) if found else None
