"""Bringing a journal's tables to the present format, inside the caller's transaction."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import (
    Column,
    Connection,
    Integer,
    Text,
    bindparam,
    func,
    insert,
    inspect,
    select,
    update,
)

from autodebugger.journal.rows import insert_states, select_events
from autodebugger.journal.schema import FORMAT, events, journal_format, metadata, runs
from autodebugger.journal.state import State, advance, blank, sha256
from autodebugger.journal.store import to_save

if TYPE_CHECKING:
    from alembic.operations import Operations


def format_of(connection: Connection) -> int:
    """0 for a database with no journal in it."""
    if not inspect(connection).has_table(journal_format.name):
        return 0
    return connection.scalar(select(func.max(journal_format.c.version))) or 0


def migrate(connection: Connection) -> None:
    """The caller holds the lock, so two processes do not both migrate."""
    found = format_of(connection)
    if found == 0:
        # Without a check, so that a table of someone else's is an error and is never written to.
        metadata.create_all(connection, checkfirst=False)
        connection.execute(insert(journal_format), {"version": FORMAT})
        return
    # Alembic takes long to import, and a new journal does without it.
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    for version in range(found + 1, FORMAT + 1):
        _STEPS[version](Operations(MigrationContext.configure(connection)))
        connection.execute(insert(journal_format), {"version": version})


def _add_states_and_projects(change: "Operations") -> None:
    change.add_column("events", Column("state_hash", Text, nullable=False, server_default=""))
    change.create_table(
        "runs", Column("run_id", Text, primary_key=True), Column("project", Text, nullable=False)
    )
    change.create_index("runs_by_project", "runs", ["project", "run_id"])
    change.create_table(
        "states",
        Column("run_id", Text, primary_key=True),
        Column("agent_id", Text, primary_key=True),
        Column("logical_seq", Integer, primary_key=True),
        Column("state", Text, nullable=False),
    )
    connection = change.get_bind()
    for run_id in connection.scalars(select(events.c.run_id).distinct()).all():
        connection.execute(insert(runs), {"run_id": run_id, "project": ""})
        latest: dict[str, State] = {}
        hashes = []
        for event in select_events(connection, events.c.run_id == run_id):
            agent = event.agent_id
            state = latest[agent] = advance(latest.get(agent) or blank(agent), event)
            hashes.append({"event": event.id, "state_hash": sha256(state)})
            insert_states(connection, run_id, filter(None, [to_save(state)]))
        each = update(events).where(events.c.run_id == run_id, events.c.id == bindparam("event"))
        connection.execute(each, hashes)


_STEPS: dict[int, Callable[["Operations"], None]] = {2: _add_states_and_projects}
"""For each format, the step that leads to it from the one before."""
