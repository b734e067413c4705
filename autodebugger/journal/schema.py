"""The journal's tables, in types that SQLite and PostgreSQL share, and events as their rows.

A change to them is a new `FORMAT`, and needs a migration. A new type of event is not.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    and_,
    insert,
    select,
    text,
)

from autodebugger.journal.events import Event
from autodebugger.journal.state import Saved, State, blank, canonical, fold

FORMAT = 2

metadata = MetaData()

journal_format = Table("journal_format", metadata, Column("version", Integer, primary_key=True))

runs = Table(
    "runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    # Empty in SQLite, where a file holds one project.
    Column("project", Text, nullable=False),
    Index("runs_by_project", "project", "run_id"),
)

events = Table(
    "events",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    Column("agent_id", Text, nullable=False),
    Column("logical_seq", Integer, nullable=False),
    Column("event_type", Text, nullable=False),
    Column("timestamp", Text, nullable=False),
    # ASCII JSON in a text column: native JSON types refuse NUL and reorder keys.
    Column("payload", Text, nullable=False),
    Column("state_hash", Text, nullable=False, server_default=""),
    Index("events_by_id", "run_id", "id", unique=True),
    Index("events_by_agent", "run_id", "agent_id", "logical_seq", unique=True),
    Index("events_by_type", "event_type", "run_id", "position"),
)

# A table of its own, so that a recursive query can walk the causal graph.
edges = Table(
    "edges",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("child_id", Text, primary_key=True),
    Column("ordinal", Integer, primary_key=True),
    Column("parent_id", Text, nullable=False),
)

states = Table(
    "states",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("agent_id", Text, primary_key=True),
    Column("logical_seq", Integer, primary_key=True),
    Column("state", Text, nullable=False),
)


# Given a plain join, either planner may read all of the run's edges for each event that it finds.
_PARENTS = {
    "sqlite": "SELECT parent_id FROM found CROSS JOIN edges "
    "WHERE run_id = :run AND child_id = found.id",
    "postgresql": "SELECT parent_id FROM found, LATERAL "
    "(SELECT parent_id FROM edges WHERE run_id = :run AND child_id = found.id OFFSET 0) AS parents",
}


def insert_events(connection: Connection, new: Sequence[Event], first: int) -> None:
    """`first` is the position of the first of them in its run."""
    rows = [
        event.model_dump(exclude={"causal_parent_ids", "payload", "timestamp"})
        | {"position": position, "payload": json.dumps(event.payload)}
        | {"timestamp": event.timestamp.isoformat(timespec="microseconds")}
        for position, event in enumerate(new, first)
    ]
    links = [
        {"run_id": event.run_id, "child_id": event.id, "ordinal": ordinal, "parent_id": parent}
        for event in new
        for ordinal, parent in enumerate(event.causal_parent_ids)
    ]
    for table, some in ((events, rows), (edges, links)):
        if some:
            connection.execute(insert(table), some)


def insert_states(connection: Connection, run_id: str, saved: Iterable[Saved]) -> None:
    if rows := [{**dict(each), "run_id": run_id, "state": canonical(each.state)} for each in saved]:
        connection.execute(insert(states), rows)


def select_events(connection: Connection, *conditions: ColumnElement[bool]) -> list[Event]:
    """By run, and then in order."""
    own_edges = and_(edges.c.run_id == events.c.run_id, edges.c.child_id == events.c.id)
    query = select(events, edges.c.ordinal, edges.c.parent_id).outerjoin(edges, own_edges)
    # Sorted here: databases collate differently, and an ORDER BY would sway the choice of index.
    rows = sorted(
        connection.execute(query.where(*conditions)),
        key=lambda row: (row.run_id, row.position, row.ordinal),
    )
    found = []
    for _, group in groupby(rows, key=lambda row: (row.run_id, row.position)):
        same = list(group)
        row: dict[str, Any] = same[0]._asdict()
        row["causal_parent_ids"] = [each.parent_id for each in same if each.parent_id is not None]
        try:
            found.append(Event.model_validate(row | {"payload": json.loads(row["payload"])}))
        except ValueError as error:
            raise Damaged(f"the event {row['id']} of the run {row['run_id']}") from error
    return found


def ancestors(connection: Connection, run_id: str, event_id: str) -> list[str]:
    """The ids of an event and of its ancestors. UNION visits each once, even in a cycle."""
    query = text(
        "WITH RECURSIVE found(id) AS "
        f"(SELECT CAST(:event AS TEXT) UNION {_PARENTS[connection.dialect.name]}) "
        "SELECT id FROM found"
    )
    return list(connection.scalars(query, {"run": run_id, "event": event_id}))


def select_state(connection: Connection, run_id: str, agent: str, logical_seq: int) -> State:
    nearest = connection.execute(
        select(states)
        .where(states.c.run_id == run_id, states.c.agent_id == agent)
        .where(states.c.logical_seq <= logical_seq)
        .order_by(states.c.logical_seq.desc())
        .limit(1)
    ).first()
    since = select_events(
        connection,
        events.c.run_id == run_id,
        events.c.agent_id == agent,
        events.c.logical_seq > (nearest.logical_seq if nearest else 0),
        events.c.logical_seq <= logical_seq,
    )
    return fold(_saved(nearest).state if nearest else blank(agent), since)


def select_saved(connection: Connection, run_id: str) -> list[Saved]:
    rows = connection.execute(select(states).where(states.c.run_id == run_id))
    return sorted(map(_saved, rows), key=lambda saved: (saved.agent_id, saved.logical_seq))


class Damaged(Exception):
    """A row is not what was written. The argument names it."""


def _saved(row: Any) -> Saved:
    try:
        return Saved(
            agent_id=row.agent_id, logical_seq=row.logical_seq, state=json.loads(row.state)
        )
    except ValueError as error:
        raise Damaged(f"the state of {row.agent_id} at {row.logical_seq}") from error
