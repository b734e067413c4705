"""SQLite and PostgreSQL, by the same tests."""

import itertools
import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sqlalchemy.event import listens_for

from autodebugger.journal.facts import Progress, ToolResult
from autodebugger.journal.log import Journal
from autodebugger.journal.schema import FORMAT
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.journal.state import blank, fold, sha256
from autodebugger.journal.store import MemoryStore
from autodebugger.journal.trace.queries import reconstruct
from autodebugger.journal.trace.replay import replay
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.redaction import Redactor
from tests.support import postgres
from tests.support.journals import draft, store_at

WRITER = """
import sys
from autodebugger.journal.facts import Progress
from autodebugger.journal.log import Journal
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.support.redaction import Redactor

place, name, count = sys.argv[1:]
if remote := place.startswith("postgresql:"):
    from autodebugger.journal.postgres import PostgresStore
print("ready", flush=True)
sys.stdin.readline()
store = PostgresStore(place) if remote else SqliteStore(place)
store.prepare()
journal, parents = Journal(store, "run", Redactor()), []
for n in range(int(count)):
    parents = [journal.record(Progress(text=f"{name} {n}"), "Shell", parents).id]
    print(parents[0], flush=True)
"""


def new_place(kind, folder):
    return folder / "a journal é?#%20.sqlite" if kind == "sqlite" else postgres.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    return new_place(request.param, tmp_path)


@pytest.fixture
def opened(place):
    """Opens the store, as often as a test likes."""
    with ExitStack() as stack:
        yield lambda project="": stack.enter_context(closing(store_at(place, project)))


def sql(place, *statements):
    if isinstance(place, str):
        return postgres.sql(place, *statements)
    with closing(sqlite3.connect(place)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def assert_whole(store):
    events = store.events("run")
    assert [e.id for e in events] == [f"e{n}" for n in range(1, len(events) + 1)]
    assert [e.logical_seq for e in events] == list(range(1, len(events) + 1))
    by_id = {event.id: event for event in events}
    for event in events:
        name, n = event.payload["text"].split()
        before = [by_id[parent].payload["text"] for parent in event.causal_parent_ids]
        assert before == ([f"{name} {int(n) - 1}"] if int(n) else [])
    played = replay(store, "run")
    assert (played.difference, played.saved_states) == (None, len(events) // 32)
    return events


@pytest.mark.slow
def test_processes_that_share_a_run_lose_nothing_even_when_one_is_killed(place, opened):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = [sys.executable, "-c", WRITER, place]
    counts = {"doomed": 10**6, "a": 40, "b": 40}
    writers = [subprocess.Popen([*argv, name, str(n)], **pipes) for name, n in counts.items()]
    doomed = writers[0]
    try:
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 3
        for writer in writers:  # They all find no tables at the same moment.
            print(file=writer.stdin, flush=True)
        acknowledged = [doomed.stdout.readline().strip()]
        time.sleep(random.Random(1).uniform(0.05, 0.1))
    finally:
        doomed.kill()
    for writer in writers:
        acknowledged += writer.stdout.read().split()
        writer.communicate()
    assert [writer.returncode for writer in writers[1:]] == [0, 0]
    events = assert_whole(store := opened())
    assert len(set(acknowledged)) == len(acknowledged) > 80
    assert set(acknowledged) <= {event.id for event in events}
    assert store.append(draft("run", "Shell")).id == f"e{len(events) + 1}"


def test_a_journal_catches_up_with_another_writer_and_tells_its_listeners(opened):
    ours, theirs = (Journal(opened(), "run", Redactor()) for _ in range(2))
    heard = []
    ours.listeners.append(lambda event: heard.append(event.payload["text"]))
    theirs.record(Progress(text="first"), "B")
    second = ours.record(Progress(text="second"), "A")
    theirs.record(Progress(text="third"), "B")
    ours.refresh()
    assert heard == ["first", "second", "third"]
    assert (second.id, second.logical_seq) == ("e2", 1)


def test_threads_share_one_store(opened):
    store = opened()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.append(draft(text=f"t{n} 0")), range(40)))
    assert len(assert_whole(store)) == 40


TEXT = st.text(st.characters(), max_size=6)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)
KINDS = ["message", "tool_call", "tool_result", "memory_write", "decision", "agent_spawn", "other"]
_runs = itertools.count()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def lasting(request, tmp_path_factory):
    with closing(store_at(new_place(request.param, tmp_path_factory.mktemp("journal")))) as store:
        yield store


@pytest.mark.slow
@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(st.integers(1, 50), st.lists(JSON, min_size=1, max_size=4), st.integers())
@example(100, ["\0", "\ud800", {"": 1e300}], 0)
def test_a_random_graph_is_the_same_as_in_memory_and_as_a_fresh_fold(lasting, size, values, seed):
    chance, run, memory = random.Random(seed), f"run-{next(_runs)}", MemoryStore()
    ancestors = {}
    for _ in range(size):
        parents = chance.sample(list(ancestors), min(len(ancestors), chance.randrange(4)))
        fields = {key: chance.choice(values) for key in ("output", "name", "text", "tool", "agent")}
        new = draft(run, chance.choice("AAAAB"), chance.choice(KINDS), parents, **fields)
        event = lasting.append(new)
        assert event == memory.append(new)
        ancestors[event.id] = {event.id}.union(*(ancestors[parent] for parent in parents))

    events = memory.events(run)
    assert lasting.events(run) == events
    assert lasting.events(run, after=size // 2) == events[size // 2 :]
    assert lasting.saved(run) == memory.saved(run)
    by_a = sum(event.agent_id == "A" for event in events)
    saved_at = [each.logical_seq for each in lasting.saved(run) if each.agent_id == "A"]
    assert saved_at == list(range(32, by_a + 1, 32))
    around_a_save = [event for event in events if event.logical_seq in (31, 32, 33, 64, 65)]
    for event in [*chance.sample(events, min(size, 4)), *around_a_save]:
        expected = [each for each in events if each.id in ancestors[event.id]]
        assert lasting.slice(run, event.id) == memory.slice(run, event.id) == expected
        agent, seq = event.agent_id, event.logical_seq
        fresh = fold(blank(agent), [each for each in events if each.agent_id == agent][:seq])
        assert lasting.state(run, agent, seq) == memory.state(run, agent, seq) == fresh
        assert event.state_hash == sha256(fresh)


@pytest.mark.parametrize("name", ["e2", "e1\0", "e1' OR '1'='1", "\udcff"])
def test_an_unknown_event_has_no_slice(lasting, name):
    lasting.append(draft(run := f"run-{next(_runs)}"))
    with pytest.raises(InputError, match="There is no event"):
        lasting.slice(run, name)


def test_a_slice_can_be_deeper_than_one_statement_takes(lasting):
    memory, run = MemoryStore(), f"run-{next(_runs)}"
    for n in range(1100):
        memory.append(draft(run, "A", "message", [f"e{n}"] * bool(n)))
    assert lasting.receive(memory.events(run))
    assert lasting.slice(run, "e1100") == memory.events(run)


def test_each_kind_of_edit_is_detected_where_it_was_made(place, opened):
    store, memory = opened(), MemoryStore()
    edits = {
        "UPDATE events SET payload = '{\"text\": \"no\"}' WHERE id = 'e34'": 34,
        "UPDATE events SET event_type = 'brief' WHERE id = 'e3'": 3,
        "UPDATE events SET timestamp = '2020-01-01T00:00:00+00:00' WHERE id = 'e4'": 4,
        "UPDATE edges SET parent_id = 'e1' WHERE child_id = 'e5'": 5,
        "DELETE FROM events WHERE id = 'e6'": 7,
        "UPDATE states SET state = replace(state, 'yes', 'no') WHERE logical_seq = 32": 32,
    }
    for run, (edit, seq) in zip("abcdef", edits.items(), strict=True):
        for n in range(34):
            memory.append(draft(run, "A", "message", [f"e{n}"] * bool(n), text="yes"))
        store.receive(memory.events(run))
        assert replay(store, run).difference is None
        assert reconstruct(store, run, "A", 34, verify=True).verified.mismatch is None
        sql(place, f"{edit} AND run_id = '{run}'")
        assert replay(store, run).difference.logical_seq == seq
        assert reconstruct(store, run, "A", 34, verify=True).verified.mismatch.logical_seq == seq
    sql(place, "UPDATE events SET payload = '{' WHERE id = 'e2'")
    with pytest.raises(UnreachableError, match="the event e2 of the run a is damaged"):
        store.events("a")


@pytest.mark.parametrize(("found", "advice"), [(FORMAT + 1, "Upgrade"), (1, "Use another")])
def test_another_format_is_refused_and_left_alone(place, opened, found, advice):
    opened().close()
    sql(place, f"UPDATE journal_format SET version = {found}")
    with pytest.raises(InputError, match=f"format {found}.*{advice}"):
        opened()
    assert sql(place, "SELECT version FROM journal_format") == [(found,)]


def test_a_table_of_another_program_is_left_alone(place):
    sql(place, "CREATE TABLE events (name TEXT)")
    with pytest.raises(UnreachableError, match=r"events.* already exists"):
        store_at(place)


def test_a_secret_never_reaches_the_disk(tmp_path, breaks_journals):
    journal = Journal(SqliteStore(tmp_path / "journal.sqlite"), "run", Redactor())
    journal.record(ToolResult(tool="t", output={"user": "ann-lee", "password": "s3cr3t-v4l"}), "A")
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"ann-lee" in stored
    assert b"s3cr3t-v4l" not in stored


def test_a_file_that_is_no_journal_gets_a_clear_error(tmp_path):
    (path := tmp_path / "journal.sqlite").write_text("not a database " * 100)
    with pytest.raises(UnreachableError, match=r"not a database.*Move the file away"):
        SqliteStore(path)


def test_sqlite_does_no_more_work_for_an_event_when_its_run_is_long(tmp_path):
    """Counted in steps of SQLite's virtual machine, since a new release may plan otherwise."""

    def steps(bystanders):
        run, counted = MemoryStore(), itertools.count()
        for _ in range(bystanders):
            run.append(draft("run", "Other", "message", ["e1"] if run.events("run") else []))
        parents = []
        for _ in range(10):
            parents = [run.append(draft("run", "A", "message", parents)).id]
        with closing(SqliteStore(tmp_path / f"{bystanders}.sqlite")) as store:
            store.receive(run.events("run"))

            @listens_for(store._engine, "before_cursor_execute")
            def count(_, cursor, *rest):
                cursor.connection.set_progress_handler(lambda: next(counted) < 0, 1)

            assert len(store.slice("run", parents[0])) == 10
            assert len(store.events("run", after=bystanders)) == 10
            assert store.state("run", "A", 10)["logical_seq"] == 10
            store.append(draft("run", "A", "message", parents))
        return next(counted)

    assert 0 < steps(300) < 1.2 * steps(30)
