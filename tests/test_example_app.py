"""Each fault of the example service shows, and goes with its true fix and no other."""

import subprocess
import sys

import httpx
import pytest

from autodebugger.problem.exchange import Response
from tests.support.example import FIXES, PROBLEMS, SERVER, make_example, scenario, true_fix
from tests.support.repos import git
from tests.support.servers import serve

pytestmark = pytest.mark.slow


def send(server, request):
    answer = httpx.request(
        request.method,
        server.url + request.path,
        headers=request.headers,
        content=request.body,
        timeout=60,
        trust_env=False,
    )
    return Response(answer.status_code, answer.text)


def misses(server, passing):
    return [miss for p in passing if (miss := p.expect.missed_by(send(server, p.request)))]


def fixed_example(folder, fixes):
    repo = make_example(folder)
    for name in fixes:
        (change,) = true_fix(repo, name).changes
        (repo / change.path).write_bytes(change.after)
    return repo


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    repo = make_example(tmp_path_factory.mktemp("example"))
    with serve(repo, SERVER, runtime=False) as server:
        yield repo, server


def test_every_scenario_has_a_fix_and_the_crash_comes_first():
    assert list(PROBLEMS) == list(FIXES)
    assert next(iter(PROBLEMS.values()))["repro"]["path"] == "/rooms/PP-201/unbook?course=csharp"


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_fault_shows_each_time_and_the_passing_requests_pass_in_any_order(faulty, name):
    repo, server = faulty
    bug = scenario(name)
    for request in bug.setup:
        send(server, request)

    first = send(server, bug.repro)
    assert not bug.expect.met_by(first)
    assert first.crashed == (name == "unbook")
    assert misses(server, [*bug.passing, *reversed(bug.passing)]) == []
    assert send(server, bug.repro).same_as(first)
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("bit", range(len(FIXES).bit_length()))
def test_a_fault_goes_when_its_own_fix_is_among_those_applied(tmp_path, bit):
    """No two fixes are in just the same of these sets, so none can pass for another."""
    fixes = [name for number, name in enumerate(FIXES, 1) if number >> bit & 1]
    repo = fixed_example(tmp_path, fixes)

    with serve(repo, SERVER, runtime=False) as server:
        mended = []
        for other in PROBLEMS:
            bug = scenario(other)
            for request in bug.setup:
                send(server, request)
            assert misses(server, bug.passing) == []
            if bug.expect.met_by(send(server, bug.repro)):
                mended.append(other)
            assert misses(server, bug.passing) == []
    assert mended == fixes


def test_its_own_tests_pass_in_spite_of_the_faults(tmp_path):
    repo = make_example(tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    done = subprocess.run(command, cwd=repo, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
