"""What holds for every kind of call, shown with sqlite3."""

import json
import subprocess
import sys
import types
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

import autodebugger.runtime
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Code
from autodebugger.localize.stored_recording import FILE, load_recording, store_recording
from autodebugger.problem.capture import Capture
from autodebugger.problem.exchange import Expectation, Request, Response
from autodebugger.problem.recording import Recording
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.runtime.recording import trace_buffer
from autodebugger.runtime.recording.edges import _ADAPTERS, call_log
from autodebugger.support.redaction import Redactor
from tests.support.pythons import VERSIONS, find_python
from tests.support.recorded import service, shown
from tests.support.repos import make_repo
from tests.support.shop import snapshot_of

pytestmark = pytest.mark.slow

SOURCE = """
    import sqlite3
    import threading

    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.execute("CREATE TABLE people AS SELECT 'ann' name, 'hunter2' password, 4711 pin")

    def ask(number):
        return connection.execute("SELECT ?", (number,)).fetchone()

    def many(count):
        for number in range(count):
            ask(number)

    def crowded():
        cursor = connection.execute("SELECT 'mine'")
        other = threading.Thread(target=lambda: cursor.execute("SELECT 'theirs'").fetchall())
        other.start()
        other.join()

    def unset():
        return connection.execute("SELECT '' AS password, NULL AS token").fetchall()

    def lengthy():
        text = f"SELECT '{'x' * 20_000}' FROM people WHERE password = :word AND pin = :number"
        connection.execute(text, {"word": "no" + "word", "number": 1})

    def person():
        row = connection.execute("SELECT name, password AS p, pin FROM people").fetchone()
        greeting = f"Your word is {row[1]}"
        connection.execute("INSERT INTO people VALUES (?, ?, ?)", ("bo", "no" + "name", 1))
        connection.execute("SELECT 1 FROM people WHERE password = ? AND name = ?", (row[1], "ann"))
        return row
"""


@pytest.fixture
def app(tmp_path):
    with service(tmp_path, SOURCE) as running:
        yield running
        running.module.connection.close()


def test_calls_go_on_when_the_time_for_statements_is_spent(app, monkeypatch):
    clock = iter(range(10**9))
    monkeypatch.setattr(trace_buffer, "perf_counter", lambda: next(clock))
    monkeypatch.setattr(trace_buffer, "LAST_EVENTS", 0)
    _, recording = app.record("many", 200)
    trace_buffer.install_hooks()
    assert recording.cut_short and len(recording) < 50
    assert [call.rows for call in recording.outgoing] == [((str(n),),) for n in range(200)]
    assert {call.function for call in recording.outgoing} == {"ask"}


def test_calls_past_the_limit_are_counted(app, monkeypatch):
    monkeypatch.setattr(call_log, "MAX_CALLS", 3)
    _, recording = app.record("many", 5)
    assert len(recording.outgoing) == 3
    assert recording.dropped == ["2 SQL, Redis and HTTP calls past the limit"]


@pytest.mark.parametrize(
    ("names", "why"),
    [((), "KeyError: 'Redis'"), (("Redis", "Pipeline"), "it has no Redis.execute_command")],
)
def test_a_library_that_cannot_be_hooked_is_named(app, monkeypatch, names, why):
    client = types.ModuleType("redis.client")
    vars(client).update({name: type(name, (), {"__module__": "redis.client"}) for name in names})
    monkeypatch.setitem(sys.modules, "redis.client", client)
    _, recording = app.record("many", 1)
    assert len(recording.outgoing) == 1
    assert recording.dropped == [
        f"calls through redis, whose version we cannot hook in full ({why})"
    ]


def test_every_installed_library_is_hooked_in_full(app):
    for name in _ADAPTERS:
        with suppress(Exception):  # One of them needs Django's settings.
            import_module(name)
    assert app.record("many", 1)[1].dropped == []


def test_another_request_is_not_recorded_even_on_the_same_cursor(app):
    (call,) = app.record("crowded")[1].outgoing
    assert (call.text, call.rows) == ("SELECT 'mine'", ())


def test_a_secret_column_is_hidden_wherever_its_value_goes(app):
    row, recording = app.record("person")
    assert row == ("ann", "hunter2", 4711)
    assert recording.outgoing[0].rows == (("'ann'", "[redacted]", "[redacted]"),)
    assert recording.outgoing[1].parameters == (("", "[redacted]"), ("", "[redacted]"), ("", "1"))
    values = {value.text for value in recording.values}
    assert {"('ann', '[redacted]', [redacted])", "'Your word is [redacted]'"} <= values
    assert "hunter2" not in shown(recording)


def test_a_secret_that_is_missing_is_shown(app):
    assert app.record("unset")[1].outgoing[0].rows == (("''", "None"),)


def test_a_long_statement_is_cut_and_texts_past_the_cut_are_hidden(app):
    (call,) = app.record("lengthy")[1].outgoing
    assert (len(call.text), call.exact.text[-7:]) == (10_001, ":number")
    assert call.parameters == (("word", "[redacted]"), ("number", "1"))


def test_a_stored_recording_keeps_the_calls_without_their_exact_values(app, tmp_path):
    _, recording = app.record("person")
    localization = Localization(
        Capture(Request("GET", "/"), Response(200, ""), recording, 0), Code(tmp_path), Expectation()
    )
    store_recording(tmp_path, localization, Redactor())
    stored = load_recording(tmp_path / FILE).flow.recording.outgoing
    assert stored == recording.outgoing and len(stored) == 3
    assert {call.exact for call in stored} == {None}
    assert "hunter2" not in json.dumps(json.loads((tmp_path / FILE).read_text())["tape"])


def test_a_replicas_recording_has_the_calls_of_each_request(tmp_path):
    web = """
        import sqlite3, sys
        from wsgiref.simple_server import make_server

        def app(environ, start_response):
            (row,) = sqlite3.connect(":memory:").execute("SELECT ?", [environ["PATH_INFO"]])
            start_response("200 OK", [])
            return [row[0].encode()]

        if __name__ == "__main__":
            make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
    """
    repo = make_repo(tmp_path / "site", {"web.py": web})
    requests = Request("GET", "/first"), Request("GET", "/second")
    with (
        snapshot_of(repo, ["{python}", "web.py", "{port}"]) as snapshot,
        ForkServer.start(snapshot, requests) as server,
    ):
        ran = server.run(Trial(requests, cover="")).ran
        outcome = server.run(Trial(requests, record={name: [*ran[name]] for name in ran}))
    calls = [(c.request, c.rows, c.function) for c in outcome.recording.outgoing]
    assert calls == [(0, (("'/first'",),), "app"), (1, (("'/second'",),), "app")]


IN_ANOTHER_PYTHON = """
import json, sys

package = sys.modules["runtime"] = type(sys)("runtime")
package.__path__ = [sys.argv[1]]
from runtime.control.config import Config
from runtime.recording.live_recorder import LiveRecorder

def app(*_):
    import sqlite3
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    connection.executescript("CREATE TABLE t (n)")
    with connection:
        connection.executemany("INSERT INTO t (n) VALUES (?)", [(1,), (2,)])
    cursor = connection.execute("SELECT n FROM t")
    assert cursor.row_factory is sqlite3.Row and next(cursor)["n"] == 1
    return [cursor]

def warm():
    for _ in range(100):  # The interpreter specialises the call to the method that it finds.
        cursor.execute("SELECT 3")
    return []

def record(app):
    recorder = LiveRecorder(Config({"repo": "."}), {"id": "test"})
    return recorder.wsgi(app, {}, None), recorder.close()["tape"]

finders = sys.meta_path[:]
assert "sqlite3" not in sys.modules
(cursor,), first = record(app)
assert cursor.fetchone()["n"] == 2 and sys.meta_path == finders
warm()
_, second = record(lambda *_: warm())
warm()
assert type(vars(type(cursor))["execute"]) is type(str.join)
print(json.dumps([first, second]))
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_a_c_driver_is_hooked_when_the_request_imports_it_and_when_it_is_hot(tmp_path, version):
    (tmp_path / "main.py").write_text(IN_ANOTHER_PYTHON)
    runtime = Path(autodebugger.runtime.__file__).parent
    argv = [find_python(version), "-S", "main.py", runtime]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, second = (Recording.read(tape).outgoing for tape in json.loads(done.stdout))
    assert [call.text.split()[0] for call in first] == ["CREATE", "INSERT", "COMMIT", "SELECT"]
    assert (first[-1].rows, first[-1].file, len(second)) == ((("1",),), "main.py", 100)
