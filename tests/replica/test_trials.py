"""A fork of a replica answers as the replica does, whatever the service runs on."""

import os
import signal
import sys

import pytest

from autodebugger.codebase.text import Edit
from autodebugger.problem.exchange import Request
from autodebugger.replica import trials
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.support.errors import ReplicaError
from tests.support.repos import make_repo
from tests.support.shop import get, snapshot_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="there is no fork"),
]

WEB = """
import sys
from wsgiref.simple_server import make_server

def app(environ, start_response):
    start_response("200 OK", [])
    return [b"%d" % double(20 + 1)]

if __name__ == "__main__":
    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""
IN_A_THREAD = """
import queue, threading

jobs = queue.{kind}()

def work():
    while True:
        number, done = jobs.get()
        done.put(2 * number)

def double(number):
    jobs.put((number, done := queue.Queue()))
    return done.get()

threading.Thread(target=work, daemon=True).start()
"""
ASLEEP = """
import time

def double(number):
    time.sleep(0.001)
    return 2 * number
"""
ONLY_ONCE_STARTED = """
import os, threading

def double(number, pid=os.getpid()):
    return 2 * number if os.getpid() == pid else threading.Event().wait()
"""
PLAIN = "{python} app.py {port}"
ASK = [get("/")]


def forking(tmp_path, code, command=PLAIN):
    return snapshot_of(make_repo(tmp_path / "web", {"app.py": code + WEB}), command.split())


def adding(snapshot, text):
    start = (snapshot.tree / "app.py").read_text().index("20 + 1")
    return Trial(ASK, [Edit("app.py", start, start, text)])


@pytest.mark.parametrize(
    ("code", "command"),
    [
        (IN_A_THREAD.format(kind="Queue"), PLAIN),
        (IN_A_THREAD.format(kind="SimpleQueue"), PLAIN),
        (ASLEEP, "{python} -m gunicorn -b 127.0.0.1:{port} -k gevent app:app"),
    ],
    ids=["queue", "simple-queue", "gevent"],
)
def test_trials_run_where_a_request_waits_for_a_thread_or_for_gevent(tmp_path, code, command):
    with forking(tmp_path, code, command) as snapshot, ForkServer.start(snapshot, ASK) as server:
        answers = [server.run(adding(snapshot, f"{n} + ")).answers[0].text for n in range(7)]
    assert answers == [str(42 + 2 * n) for n in range(7)]


ECHO = """
import gzip

def page(headers):
    body = gzip.compress(f"caf\\xe9 {sorted(headers)}".encode("latin-1"))
    return [("content-type", "text/html; charset=latin-1"), ("content-encoding", "gzip")], body

def wsgi(environ, start_response):
    headers, body = page(p for p in environ.items() if p[0].startswith(("HTTP_", "CONTENT_")))
    start_response("200 OK", headers)
    return [body]

async def asgi(scope, receive, send):
    if scope["type"] == "http":
        headers, body = page(scope["headers"])
        headers = [(name.encode(), value.encode()) for name, value in headers]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
"""


@pytest.mark.parametrize(
    "server", ["gunicorn -b 127.0.0.1:{port} app:wsgi", "uvicorn --port {port} app:asgi"]
)
def test_a_fork_gets_the_same_headers_and_its_answer_is_read_alike(tmp_path, server):
    asks = [
        Request("GET", "/", (("X-Tag", "é"), ("X-Tag", "b"), ("Connection", "keep-alive"))),
        Request("POST", "/"),
        Request("DELETE", "/", body=b"x"),
    ]
    with forking(tmp_path, ECHO, f"{{python}} -m {server}") as snapshot:
        with snapshot.start(runtime=False) as replica:
            cold = [replica.send(request) for request in asks]
        with ForkServer.start(snapshot, asks) as fork:
            assert fork.run(Trial(asks)).answers == cold
    assert cold[0].text.startswith("café")


def test_a_django_models_code_is_recorded_though_the_import_is_repeated(tmp_path):
    files = {
        "stock/__init__.py": "",
        "stock/models.py": """
            from django.db import models

            class Item(models.Model):
                def label(self):
                    return "fern"
            """,
        "manage.py": """
            from django.apps import apps
            from django.core.management import execute_from_command_line
            from django.http import HttpResponse
            from django.urls import path

            INSTALLED_APPS, ROOT_URLCONF, ALLOWED_HOSTS = ["stock"], "manage", ["*"]
            urlpatterns = [path("", lambda _: HttpResponse(apps.get_model("stock.Item")().label()))]
            if __name__ == "__main__":
                execute_from_command_line()
            """,
    }
    repo, env = make_repo(tmp_path / "site", files), {"DJANGO_SETTINGS_MODULE": "manage"}
    with (
        snapshot_of(repo, ["{python}", "manage.py", "runserver", "{port}"], env=env) as snapshot,
        ForkServer.start(snapshot, ASK) as server,
    ):
        ran = server.run(Trial(ASK, fresh=True, cover="")).ran
        scope = {name: [*lines] for name, lines in ran.items()}
        outcome = server.run(Trial(ASK, fresh=True, record=scope))
    assert outcome.answers[0].text == "fern"
    assert "Item.label" in {site.function for site in outcome.recording.sites.values()}


def test_a_fork_that_cannot_answer_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_START_SECONDS", 0.05)
    with (
        forking(tmp_path, ONLY_ONCE_STARTED) as snapshot,
        pytest.raises(ReplicaError, match="gives no answer"),
        ForkServer.start(snapshot, ASK),
    ):
        pass


def test_a_batch_is_cut_by_bytes_and_a_killed_warden_takes_its_trial_server_along(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(trials, "MAX_BATCH_BYTES", 4)
    with forking(tmp_path, ASLEEP) as snapshot, ForkServer.start(snapshot, ASK) as server:
        server.run(Trial(ASK))
        outcomes = server.screen([adding(snapshot, "1 + ")] * 3, lambda answer: answer)
        assert [each and each.answers[0].text for each in outcomes] == ["44", "44", None]
        (process,) = snapshot.origin.running
        os.kill(process.reaper.pid, signal.SIGKILL)
        process.stop()
        with pytest.raises(ReplicaError, match="killed by SIGKILL"):
            server.run(adding(snapshot, " " * 200_000))
