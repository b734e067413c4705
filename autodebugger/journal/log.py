"""One run's journal: append events, and read them back."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from autodebugger.journal.events import Event, EventDraft, event_id
from autodebugger.journal.facts import Fact
from autodebugger.journal.references import CAUSAL, MISSING, Basis, Reference, output_of, value_at
from autodebugger.journal.store import JournalStore
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import Redactor

F = TypeVar("F", bound=Fact)

MAX_DEPTH = 50
MAX_SIZE = 16 * 2**20
"""Of a call's arguments: a character of text counts one, and any value `_VALUE_SIZE`."""
_VALUE_SIZE = 64


class Journal:
    """Safe to share between threads. Every payload is redacted before anything sees it."""

    def __init__(
        self, store: JournalStore, run_id: str, redactor: Redactor, *, new: bool = False
    ) -> None:
        self.run_id = run_id
        self.events = [] if new else store.events(run_id)
        self.listeners: list[Callable[[Event], None]] = []
        self._store = store
        self.redactor = redactor
        self.lock = threading.RLock()
        """Held to read the events and append one with nothing in between."""

    def record(
        self, fact: Fact, agent: str, parents: Iterable[str] = (), basis: Basis | None = None
    ) -> Event:
        """Append `fact`. `parents` are the events that it really used, besides those of `basis`."""
        payload = self.redactor.data(fact.model_dump(mode="json"))
        if basis and (causal := basis.model_dump(mode="json", exclude_defaults=True)):
            # Ports are named by code, so one called `token` still holds only a reference.
            payload[CAUSAL] = causal
            if basis.given:
                causal["given"] = self.redactor.data(causal["given"])
            parents = [*parents, *basis.events]
        with self.lock:
            event = self._store.append(
                EventDraft(
                    run_id=self.run_id,
                    agent_id=agent,
                    event_type=fact.TYPE,
                    timestamp=datetime.now(UTC),
                    causal_parent_ids=tuple(dict.fromkeys(parents)),
                    payload=payload,
                )
            )
            if event.id == event_id(len(self.events) + 1):
                self._take([event])
            else:
                self.refresh()
        return event

    def across(self, *types: str) -> list[Event]:
        """The events of these types in every run of this repo, by run and then in order."""
        return self._store.events_of_type(*types)

    def value(self, reference: str) -> Any:
        """The stored value that a reference names. Raises `LookupError` if there is none."""
        named = Reference.parse(reference)
        for event in reversed(self.events):
            if event.id == named.event:
                if (value := value_at(output_of(event), named.path)) is not MISSING:
                    return value
                break
        raise LookupError(f"The run has no {reference}.")

    def refresh(self) -> None:
        """Catch up with what other processes have appended to this run."""
        with self.lock:
            self._take(self._store.events(self.run_id, after=len(self.events)))

    def close(self) -> None:
        """Let go of the store's files and connections, until the next event."""
        self._store.close()

    def _take(self, events: Sequence[Event]) -> None:
        self.events.extend(events)
        for event in events:
            for listener in tuple(self.listeners):
                listener(event)


def facts(events: Sequence[Event], kind: type[F]) -> list[tuple[Event, F]]:
    """The facts of one kind, oldest first, each with its event."""
    return [(e, kind.model_validate(e.payload)) for e in events if e.event_type == kind.TYPE]


def latest(events: Sequence[Event], kind: type[F]) -> F | None:
    found = next((e for e in reversed(events) if e.event_type == kind.TYPE), None)
    return kind.model_validate(found.payload) if found else None


def check_size(arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` for arguments that are too large or too deep to be journalled."""
    size, depth = 0, 0
    level: list[Any] = [arguments]
    while level:
        size += sum(_VALUE_SIZE + (len(each) if isinstance(each, str) else 0) for each in level)
        if size > MAX_SIZE:
            raise InputError(f"The arguments are larger than {MAX_SIZE >> 20} MB.", "Send less.")
        if depth > MAX_DEPTH:
            raise InputError(f"The arguments are nested more than {MAX_DEPTH} deep.")
        level, depth = [part for each in level for part in _parts(each)], depth + 1


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return (*value, *value.values())
    return value if isinstance(value, list | tuple) else ()
