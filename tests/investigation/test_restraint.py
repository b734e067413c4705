"""What a run leaves alone: the live service gets each request once, and the budget holds."""

import json
import time
from contextlib import contextmanager

import pytest

from autodebugger.investigation.changes.inquiry import Inquiry
from autodebugger.investigation.playbook import investigate
from autodebugger.investigation.protocol.calibration import calibrate
from autodebugger.journal.facts import Progress, RunStarted
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts
from autodebugger.problem.statement import problem_from_data
from autodebugger.session.localizer import Localizer
from autodebugger.session.run import User
from autodebugger.support import deadline
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.target import client
from autodebugger.target.snapshot_reader import SnapshotReader
from autodebugger.tools.dispatch import dispatch
from tests.support.repos import make_repo, make_session
from tests.support.servers import serve

APP = """\
import json, sys, time
from wsgiref.simple_server import make_server

def app(environ, start_response):
    cents = int(environ["QUERY_STRING"])
    with open("refunds.log", "a") as ledger:
        ledger.write(f"{cents}\\n")
    if environ["PATH_INFO"] == "/slow":
        time.sleep(cents)
    if environ["PATH_INFO"] == "/busy":
        for n in range(cents):
            cents += 1
    due = cents - 2
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"due": due}).encode()]

make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""
SERVER = ["{python}", "app.py", "{port}"]
EAGER = User(yes=True, allowed=frozenset({"repeat", "unconfined"}))

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_regression_test")]


@contextmanager
def refunding(folder, repro="GET /refund?100", expect=None, user=EAGER):
    repo = make_repo(folder, {"app.py": APP, ".gitignore": "*.log\n"})
    data = {"repro": repro, "expect": expect or {"json": {"due": 102}}}
    with serve(repo, SERVER) as live:
        problem = problem_from_data(data, live.url)
        with make_session(repo, url=live.url, scenario=problem.scenario, user=user) as session:
            session.run.record(RunStarted(command="debug", repo=str(repo)))
            yield session, problem


def refunds(repo):
    """How many requests the service itself has counted."""
    hypothesis_state = repo / "refunds.log"
    return len(hypothesis_state.read_text().split()) if hypothesis_state.exists() else 0


def said(session):
    return " ".join(each.text for _, each in facts(session.run.journal.events, Progress))


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_service_gets_the_request_once_and_a_replica_gets_the_probes(tmp_path, method):
    with refunding(tmp_path, f"{method} /refund?100") as (session, problem):
        investigate(session, problem, 240)
        assert "cents + 2" in Findings.of(session.run.journal.events).verdict.diff
        taken = SnapshotReader(session.run.workspace).new()
        assert {snapshot.data["host"] for snapshot in taken} == {"replica"}
        assert '"100"' in json.dumps([snapshot.data["captures"] for snapshot in taken])
        with pytest.raises(RefusedError, match="--repeat"):
            dispatch(session, "send_request", {})
    assert refunds(tmp_path) == 1


def test_a_run_that_was_stopped_before_the_answer_came_does_not_send_again(tmp_path, monkeypatch):
    def stopped(*arguments, send=client.send):
        send(*arguments)
        raise KeyboardInterrupt

    with refunding(tmp_path) as (session, problem):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(client, "send", stopped)
            investigate(session, problem, 240)
        session.close()
        investigate(session, problem, 240)
        assert Findings.of(session.run.journal.events).verdict
    assert refunds(tmp_path) == 1


def test_a_calibration_adds_no_request(tmp_path):
    with refunding(tmp_path, expect={"ms": 0.001}) as (session, problem):
        calibrate(session, 1, lambda on: investigate(on, problem, 240))
    assert refunds(tmp_path) == 1


def test_repeat_and_against_send_what_they_say_and_no_more(tmp_path):
    with refunding(tmp_path / "one", expect={"ms": 0.001}) as (session, problem):
        alias = session.url.replace("127.0.0.1", "localhost")
        with pytest.raises(InputError, match="the failing service itself"):
            Inquiry(working=alias).before(session)
        other = make_repo(tmp_path / "other", {"app.py": APP})
        with serve(other, SERVER) as working:
            Inquiry(working=working.url, repeats=3).before(session)
        investigate(session, problem, 240)
    assert (refunds(tmp_path / "one"), refunds(other)) == (3, 1)


def test_a_model_needs_approval_to_repeat_even_a_get(tmp_path):
    with refunding(tmp_path, user=User()) as (session, _):
        dispatch(session, "send_request", {}, agent="orchestrator")
        with pytest.raises(RefusedError, match="--allow repeat"):
            dispatch(session, "send_request", {}, agent="orchestrator")
    assert refunds(tmp_path) == 1


def test_a_request_that_outlasts_the_budget_ends_the_run_with_a_result(tmp_path):
    with refunding(tmp_path, "GET /slow?600") as (session, problem):
        session.run.settings = session.run.settings.model_copy(update={"request_timeout": 600})
        investigate(session, problem, 3)
        assert "The budget ran out" in said(session)
        assert Findings.of(session.run.journal.events).outcome == "inconclusive"


def test_a_request_that_only_its_recording_slows_is_not_called_slow(tmp_path):
    with refunding(tmp_path, "GET /busy?90000", {"ms": 150}) as (session, problem):
        investigate(session, problem, 240)
        found = Findings.of(session.run.journal.events)
    assert found.outcome == "not_reproduced"
    assert "Unrecorded, a replica answers" in found.reproduction.detail
    assert refunds(tmp_path) == 1


def test_with_no_time_nothing_is_sent(tmp_path):
    with refunding(tmp_path) as (session, problem):
        investigate(session, problem, 0)
        assert "The budget ran out" in said(session)
    assert refunds(tmp_path) == 0


def test_a_patch_that_there_was_no_time_to_compare_is_kept_but_not_called_fixed(
    tmp_path, monkeypatch
):
    from autodebugger.repair import plausible

    def too_late(*arguments, compare=plausible.plausible_patches):
        with deadline.within(0):
            return compare(*arguments)

    monkeypatch.setattr(plausible, "plausible_patches", too_late)
    with refunding(tmp_path) as (session, problem):
        investigate(session, problem, 240)
        found = Findings.of(session.run.journal.events)
    assert found.outcome == "proposed"
    assert "before the patches that pass were compared" in found.verdict.reason


def test_each_phase_stops_at_the_deadline_and_can_be_taken_up_again(tmp_path):
    phases = (Localizer.pool, Localizer.baseline, Localizer.record_on_replica)
    with refunding(tmp_path) as (session, _):
        for phase in phases:
            with deadline.within(0), pytest.raises(deadline.OutOfTime):
                phase(session.localizer)
            assert phase(session.localizer)


def test_the_time_that_a_person_takes_does_not_count():
    with deadline.within(60), deadline.within(30):
        before = deadline.left()
        with deadline.paused():
            time.sleep(0.5)
        assert before - 0.4 < deadline.left() <= 30
