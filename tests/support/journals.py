"""Journals in each kind of store, and `trace` in this process."""

import json
from datetime import UTC, datetime

from typer.testing import CliRunner

from autodebugger.cli import build_app
from autodebugger.journal.events import EventDraft
from autodebugger.journal.sqlite import SqliteStore

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


def store_at(place, project=""):
    """The store at a `postgresql://` URL, or in a file."""
    if not str(place).startswith("postgresql://"):
        return SqliteStore(place)
    from autodebugger.journal.postgres import PostgresStore

    store = PostgresStore(place, project)
    store.prepare()
    return store


def draft(run="run", agent="A", kind="message", parents=(), /, **payload):
    return EventDraft(
        run_id=run,
        agent_id=agent,
        event_type=kind,
        timestamp=NOON,
        causal_parent_ids=tuple(parents),
        payload=payload,
    )


_APP = build_app()


def command(*words, status=0):
    """What the command prints. An error for the user is raised."""
    done = CliRunner().invoke(_APP, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout


def answer(*words, status=0):
    return json.loads(command(*words, "--format", "json", status=status))
