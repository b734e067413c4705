"""One app in each framework and under each server, and probe changes while it takes requests."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.target.launch import runtime_environment
from autodebugger.target.runtimes import runtimes
from tests.support import services
from tests.support.servers import serve, wait_for
from tests.support.services import Kind, ask, make_shop
from tests.support.soak import PAUSE, Tally, under_load

FILES = {
    "fastapi_site.py": """
        from fastapi import FastAPI, Response

        import shop

        app = FastAPI()


        @app.get("/")
        def in_a_thread():
            return Response(shop.answer())
    """,
    "django_site.py": """
        from django.conf import settings
        from django.core.asgi import get_asgi_application
        from django.http import HttpResponse
        from django.urls import path

        import shop

        settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="test", ALLOWED_HOSTS=["*"])
        urlpatterns = [path("", lambda request: HttpResponse(shop.answer()))]
        app = get_asgi_application()
    """,
}
_UVICORN = "{python} -m uvicorn --port {port}"
KINDS = {
    **services.KINDS,
    "fastapi": Kind(f"{_UVICORN} fastapi_site:app"),
    "django-asgi": Kind(f"{_UVICORN} django_site:app"),
    "flask-gevent-preload": Kind(
        "{python} -m gunicorn --bind 127.0.0.1:{port} -w 2 -k gevent --preload flask_site:app", 2
    ),
}
PROBES = [
    {"typeName": "shop", "methodName": "total", "template": "{len(prices)} prices"},
    {"source_file": "shop.py", "lines": [15], "when": "amount > 0"},
    {"methodName": "answer", "when": "@duration >= 0"},
    {"methodName": "total", "engine": "monitoring" if sys.version_info >= (3, 12) else "settrace"},
]


@contextmanager
def running(folder, name):
    """Serve the shop with the runtime inside. Gives the server, its workspace and its workers."""
    repo = make_shop(folder, FILES)
    command = KINDS[name].command.replace("{bin}/", "{python} -m ").split()
    workspace = Workspace.of(repo).create()
    hidden = {"PYTHONPATH": str(repo / "untitled")} if name == "flask-reload" else {}
    env = runtime_environment(workspace, Settings(), os.environ | hidden)
    with serve(repo, command, runtime=False, env=env) as server:
        yield server, workspace, answering(server, KINDS[name].workers)


def answering(server, count, besides=()):
    """The pids of the first `count` workers that answer."""
    pids = set()
    wait_for(lambda: pids.update(ask_several(server)) or len(pids - set(besides)) >= count)
    return pids - set(besides)


def ask_several(server):
    """At once, since one worker may win every request of a series. Gives who answered."""
    with ThreadPoolExecutor(6) as pool:
        return {answer["pid"] for answer in pool.map(ask, [server.url] * 6)}


def holding(workspace, probe_id):
    """The pids of the processes that have this probe installed."""
    return {
        status.pid
        for status in runtimes(workspace)
        if any(probe.id == probe_id and probe.state == "installed" for probe in status.probes)
    }


def churn(server, workspace, workers, changes, pause=PAUSE):
    """Add and remove probes under load. Each change waits until every worker has followed."""
    tally, printed = Tally(), len(server.output())
    with under_load(server.url, tally, pause):
        for number in range(changes // 2):
            probe_id = f"churn{number}"
            partial = workspace.probes / ".part"
            partial.write_text(json.dumps(PROBES[number % len(PROBES)]))
            path = partial.rename(workspace.probes / f"{probe_id}.json")
            wait_for(lambda: holding(workspace, probe_id) >= workers)  # noqa: B023
            ask(server.url)
            path.unlink()
            wait_for(lambda: not holding(workspace, probe_id))  # noqa: B023
            tally.cycles += 2
    if not workers <= {status.pid for status in runtimes(workspace)}:
        tally.failures.append("a worker has gone")
    tally.failures += [problem for status in runtimes(workspace) for problem in status.problems]
    if "Traceback" in (output := server.output()[printed:]) or "Exception ignored" in output:
        tally.failures.append(output[-2000:])
    return tally


def memory_growth(live, hits):
    """Hit probes of each kind `hits` times in all. Gives the blocks and kB gained after warm-up."""
    name = live.module("def echo(value):\n    return [value]\n")
    rate = {"sampling": {"snapshots_per_second": 200}}
    probes = [
        live.probe(name, [2], when="value >= 0", template="{value}", **rate),
        live.probe(name, "echo", **rate),
    ]
    live.run("""
        import gc, psutil, sys
        from _autodebugger_runtime import agent
        def after(calls):
            for n in range(calls):
                m.echo(n)
            with agent._busy:
                agent._agent._probes.outbox.flush()
                gc.collect()
                return sys.getallocatedblocks(), psutil.Process().memory_info().rss // 1024
    """)
    live("after(10_000)")
    before, after = live("after(10_000)"), live(f"after({hits // 2})")
    assert sum(live.status(probe).hits for probe in probes) == hits + 40_000
    return after[0] - before[0], after[1] - before[1]
