"""Checking that a run's events make a sound causal graph."""

import os
import sqlite3
from contextlib import closing

import pytest

from autodebugger.journal.event_graph import Graph
from autodebugger.journal.log import Journal
from autodebugger.journal.trace.validation import validate


def assert_valid(events):
    graph = Graph(events)
    faults = [f"{f.kind} at {graph[f.event].event_type} {f}" for f in validate(graph)]
    assert not faults, "The run does not pass `trace validate`:\n" + "\n".join(faults)


@pytest.fixture(scope="session")
def journals_written():
    """The journals of this process that have had an event since the last check."""
    written, record = set(), Journal.record

    def noted(self, *arguments, **named):
        written.add(self)
        return record(self, *arguments, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "record", noted)
        yield written


@pytest.fixture(autouse=True)
def every_run_is_valid(request, journals_written):
    """Validate what a test wrote: in this process, or by a command under its `tmp_path`."""
    folder = request.getfixturevalue("tmp_path") if "tmp_path" in request.fixturenames else None
    yield
    journals = list(journals_written)
    journals_written.clear()
    if "breaks_journals" in request.fixturenames:
        return
    for journal in journals:
        assert_valid(list(journal.events))
    for path in _journals_under(folder) if folder else ():
        for events in _runs_in(path):
            assert_valid(events)


@pytest.fixture
def breaks_journals():
    """For a test that damages a journal on purpose."""


def _journals_under(folder, depth=4):
    if os.path.isfile(journal := os.path.join(folder, ".autodebugger", "journal.sqlite")):
        yield journal
    elif depth and os.access(folder, os.R_OK | os.X_OK):
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                yield from _journals_under(entry.path, depth - 1)


def _runs_in(path):
    from autodebugger.journal.sqlite import SqliteStore

    with closing(SqliteStore(path)) as store, closing(sqlite3.connect(path)) as database:
        return [store.events(run) for (run,) in database.execute("SELECT run_id FROM runs")]
