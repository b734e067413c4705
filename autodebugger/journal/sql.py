"""The journal in a SQL database.

Each event is one transaction, so a process that is killed leaves whole events and no gap.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, func, insert, inspect, select
from sqlalchemy.exc import DBAPIError

from autodebugger.journal import schema
from autodebugger.journal.event_graph import no_event
from autodebugger.journal.events import Event, EventDraft
from autodebugger.journal.schema import FORMAT, events, journal_format, metadata, runs
from autodebugger.journal.state import Saved, State, blank
from autodebugger.journal.store import MemoryStore, seal, to_save
from autodebugger.support.errors import AutoDebuggerError, InputError, UnreachableError

_LARGEST = 2**31 - 1
_IDS_AT_ONCE = 500
_AGENTS_REMEMBERED = 256


def _format_of(connection: Connection) -> int:
    """0 for a database with no journal in it."""
    if not inspect(connection).has_table(journal_format.name):
        return 0
    return connection.scalar(select(func.max(journal_format.c.version))) or 0


class SqlStore(ABC):
    """Safe to share between threads and between processes."""

    def __init__(self, engine: Engine, name: str, project: str = "") -> None:
        self.name = name
        self._engine = engine
        self._project = project
        self._latest: dict[tuple[str, str], tuple[str, State]] = {}
        """An agent's last state and its hash, which spare the next append a fold."""

    @abstractmethod
    def _begin(self, connection: Connection, lock: str | None) -> None:
        """Start a transaction. With a `lock`, wait for the other writers that name it."""

    @abstractmethod
    def _failure(self, error: BaseException | None) -> AutoDebuggerError:
        """What to tell the user about an error of the driver."""

    def prepare(self) -> None:
        """Make the tables. Another format is refused, and left as it is."""
        with self._transaction() as connection:
            found = _format_of(connection)
        if not found:
            with self._transaction(lock="") as connection:
                if not (found := _format_of(connection)):  # Another process may have come first.
                    # With no check, so that someone else's table is an error, and never written to.
                    metadata.create_all(connection, checkfirst=False)
                    connection.execute(insert(journal_format), {"version": FORMAT})
                    return
        if found != FORMAT:
            self.close()
            raise InputError(
                f"The journal {self.name} has format {found}; this version reads {FORMAT}.",
                "Upgrade autodebugger, or use another journal."
                if found > FORMAT
                else "Use another journal.",
            )

    def append(self, draft: EventDraft) -> Event:
        with self._transaction(lock=draft.run_id) as connection:
            return self._append(connection, draft, self._length(connection, draft.run_id))

    def append_after(self, draft: EventDraft, known: Sequence[Event]) -> list[Event]:
        """Append to a run that begins with `known`, and return the rest: the new event is last."""
        with self._transaction(lock=draft.run_id) as connection:
            rest = self._after(connection, draft.run_id, max(len(known) - 1, 0))
            if known and (not rest or rest.pop(0).state_hash != known[-1].state_hash):
                raise UnreachableError(f"The journal {self.name} has lost events of this run.")
            return [*rest, self._append(connection, draft, len(known) + len(rest))]

    def receive(self, run: Sequence[Event]) -> bool:
        """Add what is missing of a whole run that was numbered elsewhere.

        Returns false, and adds nothing, if the run has gone another way here.
        """
        run_id, folded = run[0].run_id, MemoryStore()
        with self._transaction(lock=run_id) as connection:
            here = self._after(connection, run_id, 0)
            if any(a.state_hash != b.state_hash for a, b in zip(here, run, strict=False)):
                return False
            if not here:
                connection.execute(insert(runs), {"run_id": run_id, "project": self._project})
            schema.insert_events(connection, new := run[len(here) :], len(here) + 1)
            folded.extend(run)
            added = {(event.agent_id, event.logical_seq) for event in new}
            saved = (s for s in folded.saved(run_id) if (s.agent_id, s.logical_seq) in added)
            schema.insert_states(connection, run_id, saved)
        return True

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        with self._transaction() as connection:
            return self._after(connection, run_id, after) if run_id.isprintable() else []

    def events_of_type(self, *types: str) -> list[Event]:
        ours = events.c.run_id.in_(select(runs.c.run_id).where(runs.c.project == self._project))
        with self._transaction() as connection:
            return schema.select_events(connection, events.c.event_type.in_(types), ours)

    def slice(self, run_id: str, event_id: str) -> list[Event]:
        found: list[Event] = []
        with self._transaction() as connection:
            named = (run_id + event_id).isprintable()
            ids = schema.ancestors(connection, run_id, event_id) if named else []
            for start in range(0, len(ids), _IDS_AT_ONCE):
                some = events.c.id.in_(ids[start : start + _IDS_AT_ONCE])
                found += schema.select_events(connection, events.c.run_id == run_id, some)
        if not any(event.id == event_id for event in found):
            raise no_event(event_id)
        return sorted(found, key=lambda event: (len(event.id), event.id))

    def state(self, run_id: str, agent: str, logical_seq: int) -> State:
        if not (run_id + agent).isprintable():
            return blank(agent)
        with self._transaction() as connection:
            return schema.select_state(connection, run_id, agent, min(logical_seq, _LARGEST))

    def saved(self, run_id: str) -> list[Saved]:
        with self._transaction() as connection:
            return schema.select_saved(connection, run_id)

    def close(self) -> None:
        self._engine.dispose()

    def _append(self, connection: Connection, draft: EventDraft, length: int) -> Event:
        run_id, agent = key = draft.run_id, draft.agent_id
        last = connection.execute(
            select(events.c.logical_seq, events.c.state_hash)
            .where(events.c.run_id == run_id, events.c.agent_id == agent)
            .order_by(events.c.logical_seq.desc())
            .limit(1)
        ).first()
        known, before = self._latest.get(key, (None, {}))
        if last is None:
            before = blank(agent)
        elif known != last.state_hash:
            before = schema.select_state(connection, run_id, agent, last.logical_seq)
        event, state = seal(draft, length + 1, before)
        if length == 0:
            connection.execute(insert(runs), {"run_id": run_id, "project": self._project})
        schema.insert_events(connection, [event], length + 1)
        schema.insert_states(connection, run_id, filter(None, [to_save(state)]))
        if len(self._latest) > _AGENTS_REMEMBERED:
            self._latest.clear()
        self._latest[key] = event.state_hash, state
        return event

    def _length(self, connection: Connection, run_id: str) -> int:
        last = select(func.max(events.c.position)).where(events.c.run_id == run_id)
        return connection.scalar(last) or 0

    def _after(self, connection: Connection, run_id: str, after: int) -> list[Event]:
        later = events.c.position > min(after, _LARGEST)
        return schema.select_events(connection, events.c.run_id == run_id, later)

    @contextmanager
    def _transaction(self, lock: str | None = None) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                # A writer takes the lock first, so that the numbers it reads are still the last.
                self._begin(connection, lock)
                yield connection
        except DBAPIError as error:
            raise self._failure(error.orig) from error
        except schema.Damaged as error:
            raise UnreachableError(
                f"Cannot use the journal {self.name}: {error} is damaged.",
                "Restore it from a backup, or start a new journal; reports and transcripts stay.",
            ) from error
