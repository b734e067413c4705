"""A service that started without the runtime, and whose connections are open already."""

import sys

import pytest

from autodebugger.problem.exchange import Request
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.target.attach import attach
from autodebugger.target.client import send
from autodebugger.target.discovery import find_service
from autodebugger.target.runtime_commands import record
from tests.support.attaching import needs_ptrace
from tests.support.postgres import new_database
from tests.support.repos import make_repo
from tests.support.servers import serve

pytestmark = [pytest.mark.slow, needs_ptrace]

APP = """
    import os

    import psycopg2
    from fastapi import FastAPI
    from pydantic import BaseModel

    app = FastAPI()
    cursor = psycopg2.connect(os.environ["DATABASE"]).cursor()

    class Answer(BaseModel):
        backend: int

    class Lazy:
        backend = property(lambda _: cursor.execute("SELECT pg_backend_pid()") or next(cursor)[0])

    @app.get("/", response_model=Answer)
    def answer():
        return Lazy()
"""


def test_the_open_connection_is_recorded_and_stays_the_same(tmp_path):
    repo = make_repo(tmp_path / "shop", {"app.py": APP})
    workspace = Workspace.of(repo)
    command = [sys.executable, "-m", "uvicorn", "app:app", "--port", "{port}"]
    with serve(repo, command, runtime=False, env={"DATABASE": new_database()}) as server:

        def ask(*headers):
            return send(server.url, Request("GET", "/", headers=headers))

        before = ask().text
        attach(find_service(server.url), workspace, Settings())
        response, recording = record(workspace, [server.process.pid], ask, list)
        assert before == response.text == ask().text
    (call,) = recording.outgoing
    assert before == f'{{"backend":{call.rows[0][0]}}}'
    assert (call.file, call.function) == ("app.py", "<lambda>")
