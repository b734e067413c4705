"""The journal in a SQLite file.

Each event is one transaction, so a process that is killed leaves whole events and no gap.
"""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    and_,
    create_engine,
    func,
    insert,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError

from autodebugger.errors import InputError, UnreachableError
from autodebugger.journal.events import Draft, Event
from autodebugger.journal.schema import FORMAT, edges, events, journal_format, metadata

LOCK_WAIT_SECONDS = 30


class SqliteStore:
    """Safe to share between threads and between processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine = create_engine(URL.create("sqlite", database=str(path)), creator=self._open)
        with self._transaction() as connection:
            version = _version(connection)
        if version is None:
            version = self._create()
        if version > FORMAT:
            self.close()
            raise InputError(
                f"The journal {path} has format {version}; this version reads up to {FORMAT}.",
                "Upgrade autodebugger, or move the file away to start a new journal.",
            )

    def append(self, draft: Draft) -> Event:
        in_run = events.c.run_id == draft.run_id
        of_agent = and_(in_run, events.c.agent_id == draft.agent_id)
        with self._transaction(write=True) as connection:
            position = _next(connection, events.c.position, in_run)
            event = draft.numbered(position, _next(connection, events.c.logical_seq, of_agent))
            row = event.model_dump(exclude={"causal_parent_ids", "payload", "timestamp"})
            row |= {"position": position, "payload": json.dumps(event.payload)}
            row |= {"timestamp": event.timestamp.isoformat(timespec="microseconds")}
            connection.execute(insert(events), row)
            child = {"run_id": event.run_id, "child_id": event.id}
            for ordinal, parent in enumerate(event.causal_parent_ids):
                connection.execute(insert(edges), child | {"ordinal": ordinal, "parent_id": parent})
        return event

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        return self._select(events.c.run_id == run_id, events.c.position > after)

    def events_of_type(self, *types: str) -> list[Event]:
        """The events of these types in every run, without reading the rest."""
        return self._select(events.c.event_type.in_(types))

    def close(self) -> None:
        """Let go of the file. The store opens it again when it is next used."""
        self._engine.dispose()

    def _select(self, *conditions: ColumnElement[bool]) -> list[Event]:
        own_edges = and_(edges.c.run_id == events.c.run_id, edges.c.child_id == events.c.id)
        query = (
            select(events, edges.c.parent_id)
            .outerjoin(edges, own_edges)
            .where(*conditions)
            .order_by(events.c.run_id, events.c.position, edges.c.ordinal)
        )
        found = []
        with self._transaction() as connection:
            rows = connection.execute(query).mappings()
            for _, group in groupby(rows, key=lambda row: (row["run_id"], row["position"])):
                same = list(group)
                parents = [row["parent_id"] for row in same if row["parent_id"] is not None]
                parsed = {"payload": json.loads(same[0]["payload"]), "causal_parent_ids": parents}
                found.append(Event.model_validate({**same[0], **parsed}))
        return found

    def _create(self) -> int:
        with self._transaction(write=True) as connection:
            if (version := _version(connection)) is not None:
                return version
            metadata.create_all(connection)
            connection.execute(insert(journal_format), {"version": FORMAT})
        return FORMAT

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                connection.execute("PRAGMA synchronous=NORMAL")
                return connection
            except sqlite3.Error as error:
                # SQLite does not wait for a lock while it changes the mode of a new file.
                busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not busy or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.01)

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                # A writer takes the lock first, so that the numbers it reads are still the last.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except (DBAPIError, ValueError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else "an event in it is damaged"
            raise UnreachableError(
                f"Cannot use the journal {self.path}: {cause}.",
                "Check that you can write there and that the disk has room."
                if isinstance(cause, sqlite3.OperationalError)
                else "Move the file away to start a new journal; reports and transcripts stay.",
            ) from error


def _version(connection: Connection) -> int | None:
    if not inspect(connection).has_table(journal_format.name):
        return None
    version: int | None = connection.scalar(select(func.max(journal_format.c.version)))
    return version


def _next(connection: Connection, column: ColumnElement[int], among: ColumnElement[bool]) -> int:
    return (connection.scalar(select(func.max(column)).where(among)) or 0) + 1
