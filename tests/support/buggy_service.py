"""A real service with many bugs. Its requests are recorded, and its repairs are really run."""

import json
import multiprocessing
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import psutil

from autodebugger.codebase.patch import Patch, apply_patch
from autodebugger.diagnose import web
from autodebugger.diagnose.case import Case
from autodebugger.diagnose.editing import without_unused_imports
from autodebugger.diagnose.kinds import diagnose
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Code
from autodebugger.problem.capture import Capture
from autodebugger.problem.exchange import Expectation, Request, Response, Scenario
from autodebugger.settings.workspace import Workspace
from autodebugger.target.client import send
from autodebugger.target.runtime_commands import record
from autodebugger.target.runtimes import runtimes
from tests.support.repos import make_repo
from tests.support.servers import serve, wait_for

WSGI = ("gunicorn", "--bind", "127.0.0.1:{port}", "app:app")
ASGI = ("uvicorn", "--port", "{port}", "app:app")


@dataclass(frozen=True)
class Bug:
    """`right` is a status, a text in the page, or JSON. `at` is a part of the faulty line.

    `adds` is a part of the repair's diff, and empty where no patch is due.
    """

    request: str
    right: object
    kind: str
    at: str
    says: str
    adds: str
    body: object = None
    before: str = ""
    host: str = ""

    def __str__(self):
        return self.request

    @property
    def scenario(self):
        status, right = self.right if isinstance(self.right, tuple) else (None, self.right)
        expect = Expectation(status or 200, json.dumps(right))
        if isinstance(right, int | str):
            expect = Expectation(right) if isinstance(right, int) else Expectation(200, text=right)
        setup = (_request(self.before),) if self.before else ()
        repro = _request(self.request, self.body)
        if self.host:
            repro = replace(repro, headers=(("Host", self.host),))
        return Scenario(repro, expect, setup)


def _request(line, body=None):
    method, _, path = line.rpartition(" ")
    if body is None:
        return Request(method or "GET", path)
    headers = (("Content-Type", "application/json"),)
    return Request(method or "POST", path, headers, json.dumps(body).encode())


class Diagnosed:
    def __init__(self, repo, url, pids, forks):
        self._repo, self._url, self._pids, self._forks = repo, url, pids, forks

    def case(self, scenario):
        workspace, request = Workspace.of(self._repo), scenario.repro
        for step in scenario.setup:
            send(self._url, step)
        response, recording = record(
            workspace,
            self._pids,
            lambda mark: send(self._url, replace(request, headers=(*request.headers, mark))),
            list,
        )
        assert not scenario.expect.met_by(response)
        found = Localization(
            Capture(request, response, recording, 0), Code(self._repo), scenario.expect
        )
        return Case(found, scenario, _Copy(self._repo, scenario, self._forks))

    def check(self, bug):
        case = self.case(bug.scenario)
        found = [each for kind in web.KINDS for each in kind(case)]  # None of them may raise.
        first = next(iter(diagnose(case, [lambda _: found])), None)
        assert first, (case.localization.symptom.summary, [_shown(case, each) for each in found])
        assert first.kind == bug.kind, _shown(case, first)
        assert bug.at in case.code.line(first.place), _shown(case, first)
        assert bug.says in first.mechanism
        assert first.needs_no_patch == (not bug.adds)
        if first.needs_no_patch:
            return
        repair = next(filter(case.replica.mends, first.repairs), None)
        assert repair, _shown(case, first)
        diff = Patch.of(self._repo, without_unused_imports(case.code, repair)).diff()
        assert bug.adds in diff, diff


def _shown(case, diagnosis):
    diffs = (Patch.of(case.code.root, repair).diff() for repair in diagnosis.repairs)
    added = [line for diff in diffs for line in diff.splitlines() if line.startswith("+ ")]
    return diagnosis.kind, str(diagnosis.place), diagnosis.mechanism, added


class _Copy:
    """Runs a patched copy in a new process that has the frameworks loaded, which is quick."""

    def __init__(self, repo, scenario, forks):
        self._repo, self._scenario, self._forks, self._mended = repo, scenario, forks, {}

    def mends(self, edits):
        if edits not in self._mended:
            with tempfile.TemporaryDirectory() as copy:
                hidden = shutil.ignore_patterns(".*", "__pycache__")
                shutil.copytree(self._repo, copy, ignore=hidden, dirs_exist_ok=True)
                apply_patch(Path(copy), Patch.of(self._repo, edits))
                answer = self._forks.apply(_answer, (copy, self._scenario.requests))
            self._mended[edits] = self._scenario.expect.met_by(answer)
        return self._mended[edits]


def _answer(folder, requests):
    import httpx
    from starlette.applications import Starlette
    from starlette.testclient import TestClient

    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        app = import_module("app").app
        if isinstance(app, Starlette):
            client = TestClient(app, follow_redirects=False)
        else:
            client = httpx.Client(transport=httpx.WSGITransport(app), base_url="http://127.0.0.1")
        for each in requests:
            answer = client.request(each.method, each.path, headers=each.headers, content=each.body)
    except Exception as error:
        return Response(500, repr(error))
    return Response(answer.status_code, answer.text)


@contextmanager
def diagnosing(folder, files, command):
    repo, context = make_repo(folder, files), multiprocessing.get_context("forkserver")
    libraries = ["httpx", "flask", "fastapi", "starlette.testclient", "django.db.models", "yaml"]
    libraries += [
        "django.test",
        "django.contrib.admin",
        "django.contrib.postgres.fields",
        "pygments.lexers",
    ]
    context.set_forkserver_preload([__name__, *libraries, "django.core.wsgi", "django.shortcuts"])
    with (
        serve(repo, ["{python}", "-m", *command]) as server,
        context.Pool(1, maxtasksperchild=1) as forks,
    ):
        send(server.url, Request("GET", "/"))  # gunicorn listens before it has a worker.
        workers = psutil.Process(server.process.pid).children()
        pids = {server.process.pid, *(worker.pid for worker in workers)}
        # A worker may answer before its runtime has reported.
        wait_for(lambda: pids <= {status.pid for status in runtimes(Workspace.of(repo))})
        yield Diagnosed(repo, server.url, pids, forks)
