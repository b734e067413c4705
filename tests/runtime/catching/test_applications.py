"""A watched WSGI application, called as a server would: what it sees, and what is stored of it."""

import base64
import io
import json
import sqlite3
import weakref
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from autodebugger.localize.calls import result_of, where
from autodebugger.problem.calls import read_call
from autodebugger.runtime.catching import applications
from autodebugger.runtime.catching.catcher import ActiveRule, Catcher
from autodebugger.runtime.catching.libraries import Libraries
from autodebugger.runtime.catching.rule import Rule
from autodebugger.runtime.catching.watched import current
from autodebugger.runtime.control.config import Config

SECRET = "planted-81-value"


class Application:
    """A class, which is found however large the heap of the tests' process has grown."""

    def __call__(self, environ, start_response):
        return environ["view"](environ, start_response)


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    repo = tmp_path_factory.mktemp("watched")
    libraries = Libraries(config := Config({"repo": str(repo)}))
    libraries.hook_new()
    applications.wrap(libraries.hooks, config.repo)
    yield Application(), config
    libraries.remove()


@pytest.fixture
def site(wrapped, monkeypatch):
    app, config = wrapped
    catcher = Catcher(config)
    catcher.follow([ActiveRule(Rule())])
    monkeypatch.setattr(applications, "finish", catcher.finish)

    def begin(view, path="/", body=b"", **more):
        environ = {"REQUEST_METHOD": "POST", "PATH_INFO": path, "wsgi.input": io.BytesIO(body)}
        environ |= {"CONTENT_LENGTH": str(len(body)), "view": view, **more}
        return app(environ, lambda *_: None)

    def ask(*arguments, **more):
        answer = begin(*arguments, **more)
        data = b"".join(answer)
        getattr(answer, "close", list)()
        return data

    def stored():
        ((_, text),) = catcher.take_captures()
        return json.loads(text)["capture"]

    return SimpleNamespace(begin=begin, ask=ask, stored=stored, catcher=catcher)


def answering(status, body=b"", work=lambda environ: None):
    def view(environ, start_response):
        work(environ)
        start_response(f"{status} So", [])
        return [body]

    return view


def test_a_cursor_that_was_dropped_unfinished_holds_no_lock(site, tmp_path):
    reader, writer = (sqlite3.connect(tmp_path / "db", 0, isolation_level=None) for _ in range(2))
    writer.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2), (3)")

    def work(_):
        reader.execute("SELECT n FROM t").fetchone()
        writer.execute("DELETE FROM t")

    site.ask(answering(500, work=work))
    assert [call["rows"] for call in site.stored()["calls"]] == [[["1"]], []]
    reader.close()
    writer.close()


def test_a_failed_statement_keeps_no_frame_and_no_cursor_alive(site, tmp_path):
    def insert_twice(cursor):
        for _ in range(2):
            cursor.execute("INSERT INTO t VALUES (1)")

    def work(_):
        db = sqlite3.connect(tmp_path / "db", 0)
        db.executescript("CREATE TABLE t (n UNIQUE)")
        cursor = db.cursor()
        gone = weakref.ref(cursor)
        with suppress(sqlite3.IntegrityError):
            insert_twice(cursor)
        del cursor
        db.close()
        assert gone() is None

    site.ask(answering(500, work=work))
    assert site.stored()["calls"][1]["error"].startswith("IntegrityError: UNIQUE")


def test_a_body_with_a_length_may_start_its_answer_late(site):
    class Lazy:
        def __init__(self, environ, start_response):
            self.start_response = start_response

        def __len__(self):
            return 1

        def __iter__(self):
            self.start_response("200 OK", [])
            yield b"late"

    assert site.ask(Lazy) == b"late"


def test_a_body_that_a_crash_left_unread_is_read_only_after_the_answer_has_gone(site):
    upload = io.BytesIO(b"a=1")
    answer = site.begin(answering(500, b"sorry"), body=b"a=1", **{"wsgi.input": upload})
    assert (len(answer), [*answer], upload.tell()) == (1, [b"sorry"], 0)
    answer.close()
    assert site.stored()["request"]["body"] == "a=1"


def test_an_exception_reaches_the_server_with_no_wait_for_the_body(site):
    upload = io.BytesIO(b"a=1")
    with pytest.raises(ZeroDivisionError):
        site.begin(lambda *_: 1 / 0, body=b"a=1", **{"wsgi.input": upload})
    assert upload.tell() == 0
    assert "did not read" in site.stored()["request"]["lacks"]


def test_a_body_that_is_read_again_after_a_seek_is_captured_once(site):
    def work(environ):
        upload = environ["wsgi.input"]
        upload.read(3)
        upload.seek(0)
        assert upload.read() == b"a=1&b=2"

    site.ask(answering(500, work=work), body=b"a=1&b=2")
    assert site.stored()["request"]["body"] == "a=1&b=2"


@pytest.mark.parametrize(
    "body",
    [
        f"<login><s:Password type='text'>{SECRET}</s:Password><n>3</n></login>",
        f"<login><password><![CDATA[{SECRET}]]></password></login>",
        f'Content-Disposition: form-data; name="pin"\r\nContent-Length: 16\r\n\r\n{SECRET}\r\n',
        f"--x\r\nContent-Disposition: form-data; name=password\r\n\r\n{SECRET}\r\n",
        json.dumps([{"name": "password", "value": SECRET}]),
        json.dumps([["password", SECRET]]),
        json.dumps({"recovery_codes": [SECRET]}),
        json.dumps({"credentials": {"password": SECRET}}),
    ],
)
def test_a_secret_in_a_body_is_not_stored_and_nor_is_its_copy(site, body):
    def view(environ, start_response):
        environ["wsgi.input"].read()
        raise ValueError(f"{SECRET} is wrong")

    with pytest.raises(ValueError):
        site.ask(view, body=body.encode())
    capture = site.stored()
    assert "${AD_SECRET_" in capture["request"]["body"]
    assert SECRET not in json.dumps(capture)


@pytest.mark.parametrize(
    "header",
    [
        {"HTTP_AUTHORIZATION": "Basic " + base64.b64encode(f"ada:{SECRET}".encode()).decode()},
        {"HTTP_COOKIE": f'login="{SECRET}"'},
        {"HTTP_COOKIE": f"login={SECRET.replace('-', '%2D')}"},
    ],
)
def test_a_credential_is_hidden_in_the_form_that_the_application_decodes(site, header):
    site.ask(answering(500, f"No login for {SECRET}.".encode()), **header)
    assert site.stored()["response"]["body"] == "No login for [redacted]."


def test_a_cookie_with_an_ordinary_value_leaves_that_value_alone_elsewhere(site):
    site.ask(answering(500), "/en/loans/1", HTTP_COOKIE="consent=1; lang=en; sid=7391")
    request = site.stored()["request"]
    assert request["path"] == "/en/loans/1"
    assert dict(request["headers"])["Cookie"].count("${AD_SECRET_") == 3


@pytest.mark.parametrize("route", ["/feeds/<slug:token>/<int:n>/", "/feeds/{token}/{n}"])
def test_a_segment_that_the_route_calls_a_token_is_known_to_the_debugger_alone(site, route):
    def work(_):
        current.get().route = route

    site.ask(answering(200, b"ada's diary", work), "/api/feeds/k3x9wq1/7/")
    site.ask(answering(500, work=work), "/api/feeds/p8d2zz4/7/")
    capture = site.stored()
    (passing,) = capture["passing"]
    assert {each["request"]["path"] for each in (capture, passing)} == {
        "/api/feeds/${AD_SECRET_TOKEN}/7/"
    }
    assert passing["response"]["body"] == ""
    held = json.loads(site.catcher.held(capture["group"]))
    assert (held["captures"][0]["hidden"], "hidden" in capture) == (["p8d2zz4"], False)


def test_secrets_in_an_answer_and_in_a_json_column_are_not_stored(site):
    key = "9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c"

    def work(_):
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript(f"""CREATE TABLE t AS SELECT '{{"backup_codes": ["{SECRET}"]}}' s""")
            db.execute("SELECT s FROM t").fetchall()

    site.ask(answering(500, json.dumps({"key": key, "otp": ["771204"], "n": 3}).encode(), work))
    capture = site.stored()
    assert [each for each in (key, SECRET, "771204") if each in json.dumps(capture)] == []
    assert json.loads(capture["response"]["body"])["n"] == 3


def test_rows_that_were_not_seen_are_not_counted_as_none(site):
    def work(_):
        with closing(sqlite3.connect(":memory:")) as db:
            list(db.execute("SELECT 1"))
            db.execute("SELECT 1 WHERE 0").fetchone()
            db.execute("SELECT 1").fetchone()

    site.ask(answering(500, work=work))
    calls = [read_call(call) for call in site.stored()["calls"]]
    assert [result_of(call) for call in calls] == ["", "0 rows", "1 row"]
    assert (where(calls[:1]), where(calls)) == ("", "3 times")
