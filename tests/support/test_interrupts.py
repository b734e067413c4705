import signal
import threading
from contextlib import closing

import pytest
import sqlalchemy

from autodebugger.journal import sqlite
from autodebugger.journal.facts import Progress
from autodebugger.journal.log import Journal
from autodebugger.support.interrupts import Terminated, interruptible
from autodebugger.support.redaction import Redactor


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, Terminated)]
)
def test_a_signal_that_lands_in_a_finalizer_still_stops_the_work(number, raised):
    class Unlucky:
        def __del__(self):
            signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt) as stopped, interruptible():
        Unlucky()
        threading.Event().wait(60)
    assert type(stopped.value) is raised


@pytest.mark.parametrize("statement", ["BEGIN", "SELECT", "INSERT"])
def test_a_signal_in_the_middle_of_a_write_leaves_the_journal_unlocked(
    tmp_path, monkeypatch, statement
):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.1)
    with closing(sqlite.SqliteStore(tmp_path / "journal.sqlite")) as store:
        journal, strikes = Journal(store, "run", Redactor(), new=True), [signal.SIGTERM]
        journal.record(Progress(text="before"), "Shell")

        @sqlalchemy.event.listens_for(store._engine, "after_cursor_execute")
        def strike(connection, cursor, text, *rest):
            if strikes and text.startswith(statement):
                signal.raise_signal(strikes.pop())

        with pytest.raises(Terminated) as stopped, interruptible():
            journal.record(Progress(text="during"), "Shell")
        journal.record(Progress(text="after"), "Shell")

    assert stopped.traceback  # It keeps the cursor alive, as it does during a real clean-up.
    assert [event.payload["text"] for event in journal.events] == ["before", "during", "after"]
