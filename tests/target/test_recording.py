"""One marked request is recorded in a real server, and nobody else's."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from autodebugger.localize.evidence import traceback
from autodebugger.localize.flow import Flow
from autodebugger.localize.statements import Code
from autodebugger.localize.symptom import find_symptom
from autodebugger.problem.exchange import Expectation, Request
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.target import runtime_commands
from autodebugger.target.client import send
from autodebugger.target.runtime_commands import HEADER, RuntimeCommand, record
from autodebugger.target.runtimes import runtimes
from tests.support.churn import running
from tests.support.repos import git, make_repo
from tests.support.servers import serve, wait_for
from tests.support.services import ASK, ask

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="gunicorn and uvloop need POSIX"),
]

BUSY = """
    import asyncio

    from fastapi import FastAPI, Request
    from fastapi.responses import StreamingResponse

    app = FastAPI()
    arrived, crowd = asyncio.Event(), []

    def in_a_pool(name):
        return name.upper()

    async def in_a_task(name):
        return name * 2

    @app.get("/wait/{name}")
    async def wait(name: str, request: Request):
        while len(crowd) < 3:
            arrived.set()
            await asyncio.sleep(0.01)
        loud = await asyncio.get_running_loop().run_in_executor(None, in_a_pool, name)
        twice = await asyncio.create_task(in_a_task(name))
        return StreamingResponse(part for part in (loud, twice, *request.headers.keys()))

    def double(n):
        return 2 * n

    @app.get("/heavy/{rounds}")
    async def heavy(rounds: int):
        total = 0
        for n in range(rounds):
            total += double(n)
        while rounds:
            rounds -= 1
        last = "after the loops"
        return total

    @app.get("/late/{rounds}")
    async def late(rounds: int):
        for n in range(rounds):
            if n == rounds - 1:
                raise KeyError(n)

    @app.get("/other/{name}")
    async def other(name: str):
        await arrived.wait()
        crowd.append(in_a_pool(name))
"""


def marked(url, request):
    return lambda mark: send(url, replace(request, headers=(mark,)))


def functions(recording):
    return [recording.sites[site].function for site, _ in recording.calls]


@pytest.mark.parametrize(
    "kind",
    ["wsgiref", "flask", "django", "django-asgi", "gunicorn", "gunicorn-gevent", "uvicorn-workers"],
)
def test_the_marked_request_is_recorded_and_the_code_restored(tmp_path, kind):
    with running(tmp_path, kind) as (server, workspace, workers):
        wait_for(lambda: {status.pid for status in runtimes(workspace)} >= workers)
        response, recording = record(workspace, workers, marked(server.url, ASK), list)
        assert response.status == 200
        assert functions(recording).count("total") == 1
        assert "9950.0" in [value.text for value in recording.values]
        assert all(value.plain is None for value in recording.values)
        assert ask(server.url)["restored"]
        assert not list((workspace.control / "orders").iterdir())


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("busy"), {"busy.py": BUSY})
    with serve(repo, ["{python}", "-m", "uvicorn", "busy:app", "--port", "{port}"]) as server:
        workspace = Workspace.of(repo)
        yield server.url, workspace, [s.pid for s in wait_for(lambda: runtimes(workspace))]


def test_tasks_pools_and_streams_are_followed_and_strangers_are_left_out(busy):
    url, workspace, pids = busy
    guess = Request("GET", "/other/stranger", ((HEADER, "a guess"),))

    def among_others(mark):
        with ThreadPoolExecutor() as pool:
            others = [pool.submit(send, url, guess) for _ in range(3)]
            response = marked(url, Request("GET", "/wait/mine"))(mark)
        assert [other.result().status for other in others] == [200] * 3
        return response

    response, recording = record(workspace, pids, among_others, list)
    assert response.text.startswith("MINEminemine")
    assert HEADER.lower() not in response.text
    assert functions(recording) == ["wait", "in_a_pool", "in_a_task"]
    assert "stranger" not in " ".join(v.text for v in recording.values if v.type == "str").lower()
    assert "part" in {site.name for site in recording.sites.values()}


def test_a_heavy_request_is_recorded_only_in_part_and_the_next_one_whole(busy):
    url, workspace, pids = busy
    response, heavy = record(workspace, pids, marked(url, Request("GET", "/heavy/1000000")), list)
    assert response.text == str(1_000_000 * 999_999)
    assert heavy.cut_short and "a replica" in heavy.dropped[0]
    assert len(heavy) < 1_000_000 and heavy.hits[heavy.calls[1][0]] < 100_000
    assert [heavy.values[v].text for v in heavy.value if v][-3:] == [
        "'after the loops'",
        *[response.text] * 2,
    ]
    _, light = record(workspace, pids, marked(url, Request("GET", "/heavy/3")), list)
    assert (light.cut_short, light.dropped) == (False, [])
    assert functions(light) == ["heavy", "double", "double", "double"]


def test_an_exception_past_the_cut_is_given_its_own_line(busy):
    url, workspace, pids = busy
    response, late = record(workspace, pids, marked(url, Request("GET", "/late/1000000")), list)
    code = Code(workspace.repo)
    flow = Flow(late, code)

    symptom = find_symptom(flow, response, Expectation())

    raised = flow.raised_at(symptom.traceback[0])
    assert late.cut_short and code.line(raised).strip() == "raise KeyError(n)"
    assert symptom.summary.endswith(f"at {raised}")
    assert not [each for each in traceback(flow, symptom) if "is raised here" in each.reason]


def test_a_request_without_the_secret_starts_no_recording(busy):
    url, workspace, pids = busy
    with pytest.raises(UnreachableError, match="reached no WSGI or ASGI application"):
        record(workspace, pids, lambda mark: marked(url, ASK)((mark[0], "a guess")), list)


def test_a_second_debugger_waits_its_turn_but_not_for_ever(busy, monkeypatch):
    url, workspace, pids = busy
    with ThreadPoolExecutor() as pool:
        with RuntimeCommand.placed(workspace, pids, kind="record", files=None):
            with monkeypatch.context() as impatient:
                impatient.setattr(runtime_commands, "TURN_SECONDS", 0)
                with pytest.raises(UnreachableError, match="Another debugger has been recording"):
                    record(workspace, pids, marked(url, ASK), list)
            second = pool.submit(record, workspace, pids, marked(url, ASK), list)
        assert second.result()[0].status == 404


def test_a_file_that_changed_on_disk_is_named_as_left_out(busy):
    url, workspace, pids = busy
    (workspace.repo / "busy.py").write_text("def in_a_pool(name):\n    return 1\n")
    try:
        _, recording = record(workspace, pids, marked(url, ASK), list)
    finally:
        git(workspace.repo, "restore", "busy.py")
    assert "busy.py" in recording.dropped[0]
    assert "changed on disk" in recording.dropped[0]
