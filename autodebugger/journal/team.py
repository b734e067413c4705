"""A team's journal, which goes on locally while its database is away."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from autodebugger.journal.events import Event, EventDraft
from autodebugger.journal.spool import Spool
from autodebugger.journal.sql import SqlStore
from autodebugger.journal.state import Saved, State, sha256
from autodebugger.journal.store import Away, JournalStore, MemoryStore
from autodebugger.support.errors import UnreachableError
from autodebugger.support.standins import StandIns

RETRY_SECONDS = 5.0
PATIENCE = 10
"""The pause after a failed attempt is at least this many times as long as the attempt."""

T = TypeVar("T")

log = logging.getLogger(__name__)


class TeamStore:
    """A database, a copy in memory of the runs in use, and a spool for those that it lacks.

    All three hold stand-ins for personal values. If it `reveals`, its events have the real ones.
    """

    def __init__(
        self, database: SqlStore, spool: Spool, stand_ins: StandIns, *, reveals: bool = False
    ) -> None:
        self._stand_ins = stand_ins
        self._reveals = reveals
        self._database = database
        self._spool = spool
        self._copy = MemoryStore()
        self._known: dict[str, int] = {}
        """For each run, how many events the copy has."""
        self._unsent: dict[str, Path] = {}
        """The runs that go to the spool, each with our file."""
        self._torn: set[str] = set()
        self._prepared = False
        self._away: UnreachableError | None = None
        self._retry_at = 0.0
        self._warned = False
        self._lock = threading.RLock()
        try:
            self._ask(self._send_left_over)
        except Away:
            pass
        except BaseException:
            database.close()
            raise

    def append(self, draft: EventDraft) -> Event:
        hidden = draft.model_copy(update={"payload": self._stand_ins.hide(draft.payload)})
        event = self._append(hidden)
        return _revealed(event, draft.payload) if self._reveals else event

    def _append(self, draft: EventDraft) -> Event:
        run_id = draft.run_id
        with self._lock:
            if run_id not in {*self._unsent, *self._torn} and not self._adopt(run_id):
                known = self._copy.events(run_id)
                try:
                    new = self._ask(lambda: self._database.append_after(draft, known))
                except UnreachableError as error:
                    self._warn(error, f"Events are kept in {self._spool.folder}, and sent later.")
                else:
                    self._remember(run_id, len(known), new)
                    return new[-1]
            event = self._copy.append(draft)
            self._known[run_id] = self._known.get(run_id, 0) + 1
            self._keep(event)
            if time.monotonic() >= self._retry_at:
                with suppress(UnreachableError):
                    self._ask(lambda: self._catch_up(run_id))
            return event

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        with self._lock:
            events = self._read(run_id, lambda store: store.events(run_id, after))
            self._remember(run_id, after, events)
            return self._as_read(events)

    def events_of_type(self, *types: str) -> list[Event]:
        with self._lock:
            local = self._waiting()
            try:
                sent = self._ask(lambda: self._database.events_of_type(*types))
            except Away as error:
                if not local and not any(self._known.values()):
                    raise
                self._warn(error, "Only the runs that wait to be sent are known.")
                sent = self._copy.events_of_type(*types)
        found = [event for event in sent if event.run_id not in local]
        found += (event for run in local.values() for event in run if event.event_type in types)
        return self._as_read(sorted(found, key=lambda event: event.run_id))

    def slice(self, run_id: str, event_id: str) -> list[Event]:
        return self._read(run_id, lambda store: store.slice(run_id, event_id))

    def state(self, run_id: str, agent: str, logical_seq: int) -> State:
        return self._read(run_id, lambda store: store.state(run_id, agent, logical_seq))

    def saved(self, run_id: str) -> list[Saved]:
        return self._read(run_id, lambda store: store.saved(run_id))

    def close(self) -> None:
        """Try once more to send what waits, and leave the rest to the next command."""
        with self._lock:
            if self._unsent:
                self._retry_at = 0.0
                with suppress(UnreachableError):
                    self._ask(self._send_ours)
            # They stay in `_unsent`: if such a run goes on, it goes on from the copy.
            for path in self._unsent.values():
                self._spool.release(path)
            self._database.close()

    def _as_read(self, events: list[Event]) -> list[Event]:
        if not self._reveals:
            return events
        payloads = self._stand_ins.reveal([event.payload for event in events])
        return list(map(_revealed, events, payloads))

    def _keep(self, event: Event) -> None:
        """Add to the run's file. One that a full disk has cut short is written afresh."""
        run_id = event.run_id
        path, whole = self._unsent.get(run_id), run_id not in self._torn
        self._torn.add(run_id)
        if path and whole and path.exists():
            self._spool.add(path, [event])
        else:
            self._unsent[run_id] = self._spool.start(self._copy.events(run_id))
            if path:
                path.unlink(missing_ok=True)
        self._torn.remove(run_id)

    def _ask(self, work: Callable[[], T]) -> T:
        """Use the database, unless it has only just failed."""
        start = time.monotonic()
        if self._away and start < self._retry_at:
            raise self._away
        try:
            if not self._prepared:
                self._database.prepare()
                self._prepared = True
            result = work()
        except UnreachableError as error:
            now = time.monotonic()
            self._retry_at = now + max(RETRY_SECONDS, PATIENCE * (now - start))
            self._away = error if isinstance(error, Away) else None
            raise
        self._away = None
        return result

    def _read(self, run_id: str, read: Callable[[JournalStore], T]) -> T:
        with self._lock:
            if run_id in self._unsent:
                return read(self._copy)
            if (waiting := self._waiting().get(run_id)) and self._goes_on_from_ours(waiting):
                (store := MemoryStore()).extend(waiting)
                return read(store)
            try:
                return self._ask(lambda: read(self._database))
            except Away:
                if not self._known.get(run_id):
                    raise
                return read(self._copy)

    def _remember(self, run_id: str, after: int, events: Sequence[Event]) -> None:
        known = self._known.get(run_id, 0)
        if after <= known < after + len(events):
            self._copy.extend(events[known - after :])
            self._known[run_id] = after + len(events)

    def _waiting(self) -> dict[str, list[Event]]:
        """The runs in the spool, whoever writes them."""
        return {run[0].run_id: run for run in map(self._spool.read, self._spool.files()) if run}

    def _goes_on_from_ours(self, run: list[Event]) -> bool:
        ours = [event.state_hash for event in self._copy.events(run[0].run_id)]
        return [event.state_hash for event in run[: len(ours)]] == ours

    def _adopt(self, run_id: str) -> bool:
        """Go on with a run that an earlier process could not send."""
        for path in self._spool.files():
            run = self._spool.read(path)
            ours = run and run[0].run_id == run_id and self._goes_on_from_ours(run)
            if ours and (taken := self._spool.take(path)):
                self._remember(run_id, 0, self._spool.read(taken))
                # Written afresh, since its last line may be cut short.
                self._unsent[run_id] = self._spool.start(self._copy.events(run_id))
                taken.unlink()
                return True
        return False

    def _catch_up(self, run_id: str) -> None:
        if self._database.receive(self._copy.events(run_id)):
            self._unsent.pop(run_id).unlink(missing_ok=True)
            self._warned = False
        else:
            self._retry_at = time.monotonic() + 12 * RETRY_SECONDS

    def _send_ours(self) -> None:
        for run_id, path in list(self._unsent.items()):
            self._catch_up(run_id)
            if path.exists():
                self._send(self._copy.events(run_id))
                path.unlink()

    def _send_left_over(self) -> None:
        for path in filter(None, map(self._spool.take, self._spool.files())):
            try:
                if run := self._spool.read(path):
                    self._send(run)
                    path.unlink()
            finally:
                self._spool.release(path)

    def _send(self, run: list[Event]) -> None:
        """New numbers would break the ids inside payloads, so a run that has split stays split."""
        if not self._database.receive(run):
            name = f"{run[0].run_id}-{sha256([event.state_hash for event in run])[:6]}"
            self._database.receive([event.model_copy(update={"run_id": name}) for event in run])
            log.warning(
                "Another writer went on with the run %s while this one could not reach the "
                "journal. What was done here is kept as the run %s.",
                run[0].run_id,
                name,
            )

    def _warn(self, error: UnreachableError, consequence: str) -> None:
        if not self._warned:
            log.warning("%s %s", error.problem, consequence)
        self._warned = True


def _revealed(event: Event, payload: dict[str, Any]) -> Event:
    """Without its hash, which is of the payloads as they are stored."""
    return event.model_copy(update={"payload": payload, "state_hash": ""})
