import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.errors import InputError, UnreachableError
from autodebugger.journal.facts import Progress, ToolResult
from autodebugger.journal.log import Journal
from autodebugger.journal.schema import FORMAT
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.journal.store import MemoryStore
from autodebugger.redaction import Redactor
from tests.support.graphs import breaks_journals  # noqa: F401

WRITER = """
import sys
from pathlib import Path
from autodebugger.journal.facts import Progress
from autodebugger.journal.log import Journal
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.redaction import Redactor

print("ready", flush=True)
sys.stdin.readline()
journal = Journal(SqliteStore(Path(sys.argv[1])), "run", Redactor())
parents = []
for n in range(int(sys.argv[3])):
    parents = [journal.record(Progress(text=f"{sys.argv[2]} {n}"), "Shell", parents).id]
    print(parents[0], flush=True)
"""


pytestmark = pytest.mark.usefixtures("breaks_journals")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a journal é?#%20.sqlite"


def start_writers(path, names, count):
    """Start processes that all open the journal at the same moment."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = [sys.executable, "-c", WRITER, path]
    writers = [subprocess.Popen([*argv, name, str(count)], **pipes) for name in names]
    for writer in writers:
        assert writer.stdout.readline() == "ready\n"
    for writer in writers:
        print(file=writer.stdin, flush=True)
    return writers


def assert_whole(events):
    assert [e.id for e in events] == [f"e{n}" for n in range(1, len(events) + 1)]
    assert [e.logical_seq for e in events] == list(range(1, len(events) + 1))
    by_id = {event.id: event for event in events}
    for event in events:
        name, n = event.payload["text"].split()
        before = [by_id[parent].payload["text"] for parent in event.causal_parent_ids]
        assert before == ([f"{name} {int(n) - 1}"] if int(n) else [])


def test_processes_that_share_a_run_lose_nothing(path):
    for writer in start_writers(path, "abc", 40):
        writer.communicate()
        assert writer.returncode == 0
    events = SqliteStore(path).events("run")
    assert len(events) == 120
    assert_whole(events)


def test_a_writer_that_is_killed_leaves_every_event_that_it_was_told_was_kept(path):
    chance, acknowledged = random.Random(1), set()
    for writer in start_writers(path, "abc", 10**6):
        acknowledged.add(writer.stdout.readline().strip())
        time.sleep(chance.uniform(0, 0.05))
        writer.kill()
        acknowledged.update(writer.communicate()[0].split())
    events = SqliteStore(path).events("run")
    assert acknowledged <= {event.id for event in events}
    assert_whole(events)
    again = Journal(SqliteStore(path), "run", Redactor()).record(Progress(text="z 0"), "Shell")
    assert again.id == f"e{len(events) + 1}"


def test_a_journal_catches_up_with_another_writer_and_tells_its_listeners(path):
    ours, theirs = (Journal(SqliteStore(path), "run", Redactor()) for _ in range(2))
    heard = []
    ours.listeners.append(lambda event: heard.append(event.payload["text"]))
    theirs.record(Progress(text="first"), "B")
    second = ours.record(Progress(text="second"), "A")
    theirs.record(Progress(text="third"), "B")
    ours.refresh()
    assert heard == ["first", "second", "third"]
    assert (second.id, second.logical_seq) == ("e2", 1)


def test_threads_share_one_journal(path):
    journal = Journal(SqliteStore(path), "run", Redactor())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: journal.record(Progress(text=f"t{n} 0"), "A"), range(64)))
    assert_whole(journal.events)
    assert SqliteStore(path).events("run") == journal.events


TEXT = st.text(st.characters(), max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
STEP = st.tuples(st.sampled_from("rs"), st.sampled_from("AB"), JSON, st.lists(st.integers(0, 9)))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(STEP, max_size=8))
def test_sqlite_gives_back_what_memory_does(tmp_path_factory, steps):
    def replay(store):
        journals = {run: Journal(store, run, Redactor()) for run in "rs"}
        for run, agent, output, picks in steps:
            known = journals[run].events
            parents = [known[pick].id for pick in picks if pick < len(known)]
            journals[run].record(ToolResult(tool="t", output=output), agent, parents)
        return [
            e.model_dump(exclude={"timestamp", "state_hash"})
            for run in "rs"
            for e in store.events(run)
        ]

    with closing(SqliteStore(tmp_path_factory.mktemp("journal") / "j.sqlite")) as store:
        assert replay(store) == replay(MemoryStore())


def test_a_secret_never_reaches_the_disk(path):
    journal = Journal(SqliteStore(path), "run", Redactor())
    journal.record(ToolResult(tool="t", output={"user": "ann-lee", "password": "s3cr3t-v4l"}), "A")
    stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert b"ann-lee" in stored
    assert b"s3cr3t-v4l" not in stored


def test_a_newer_format_is_refused_and_left_alone(path):
    SqliteStore(path).close()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE journal_format SET version = version + 1")
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"format {FORMAT + 1}.*Upgrade"):
        SqliteStore(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_journal_gets_a_clear_error(path):
    path.write_text("not a database " * 100)
    with pytest.raises(UnreachableError, match=r"not a database.*Move the file away"):
        SqliteStore(path)
