"""The journal's tables, in types that SQLite and PostgreSQL share.

A change to them is a new `FORMAT`, and needs a migration. A new type of event is not.
"""

from sqlalchemy import Column, Index, Integer, MetaData, Table, Text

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
