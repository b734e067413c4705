"""Bugs that need an upstream's answer or a certain day, from the request to the verdict."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from autodebugger.investigation.toolbox import all_tools
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.facts.replay import RequestTime
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import latest
from autodebugger.problem.exchange import Expectation, Passing, Scenario
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import User
from autodebugger.tools.dispatch import dispatch
from tests.support.replaying import COMMAND, make_service, upstream
from tests.support.repos import make_session
from tests.support.servers import serve
from tests.support.shop import get

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_regression_test")]

VIEWS = """
    import json, os, socket, threading, urllib.request
    from datetime import date

    def pay(cents):
        body = json.dumps({"cents": int(cents)}).encode()
        with urllib.request.urlopen(os.environ["API"] + "/charges", body) as answer:
            charged = json.load(answer)["cents"]
        return {"due": 100 + charged}

    def today():
        return str(date.today())
"""
DUE = Expectation(json='{"due": 70}')
RIGHT = ("100 + charged", "100 - charged")
NEW_CALLS = {
    "urllib.request.urlopen(os.environ['API'])": "as it started",
    "socket.create_connection(os.environ['API'][7:].split(':'))": "it tried to connect to",
}


@contextmanager
def paying(folder, scenario, **user):
    repo = make_service(folder, VIEWS)
    with (
        upstream() as api,
        serve(repo, COMMAND, env={"API": api.url, "no_proxy": "*", "TZ": "JST-9"}) as live,
        make_session(repo, url=live.url, scenario=scenario, user=User(yes=True, **user)) as session,
    ):
        session.run.record(RunStarted(command="debug", repo=str(repo)))
        session.localizer.record_live()
        yield session, api


def tried(session, *changes):
    edits = [{"file": "views.py", "old": old, "new": new} for old, new in changes]
    return dispatch(session, all_tools()["try_patch"], {"edits": edits}).output


def test_a_patch_is_fixed_only_if_its_calls_were_recorded(tmp_path):
    with paying(tmp_path, Scenario(get("/pay?cents=30"), DUE)) as (session, api):
        call = f"called POST {api.url}/charges"
        seen = dispatch(session, "send_request", {"to": "replica"}).output
        assert seen["effects"] == [f"It {call}: 200."]
        seen = dispatch(session, "send_request", {"to": "replica", "path": "/pay?cents=1"}).output
        assert call in seen["diverged"]

        other_call = tried(session, ("int(cents)", "-int(cents)"))
        assert other_call["outcome"] == "proposed"
        assert f"diverged: it {call}, but it differs" in other_call["reason"]
        assert Findings.of(session.run.journal.events).cause is None

        for code, said in NEW_CALLS.items():
            thread = f"(t := threading.Thread(target=lambda: {code})).start(), t.join()"
            new_call = tried(session, RIGHT, ("def today", f"{thread}\ndef today"))
            assert new_call["outcome"] == "proposed" and said in new_call["reason"]

        right = tried(session, RIGHT)
        assert right["outcome"] == "fixed"
        assert f"it {call}: 200" in right["checks"][1]["detail"]

        searched = dispatch(session, "search_patches", {"seconds": 60}).output
        assert "100 - charged" in searched["patches"][0]["diff"]
        assert call in searched["diverged"]
        assert api.calls == ["POST /charges"]


@pytest.mark.parametrize(
    ("allowed", "outcome", "calls"), [((), "proposed", 1), (("new_request",), "fixed", 2)]
)
def test_a_passing_request_is_recorded_live_only_with_leave(tmp_path, allowed, outcome, calls):
    scenario = Scenario(get("/pay?cents=30"), DUE, passing=(Passing(get("/pay?cents=0")),))
    with paying(tmp_path, scenario, allowed=frozenset(allowed)) as (session, api):
        session.localizer.pool()
        verdict = tried(session, RIGHT)
        assert (verdict["outcome"], len(api.calls)) == (outcome, calls)
        assert ("The passing request GET /pay?cents=0 diverged" in verdict["reason"]) != bool(
            allowed
        )


def test_a_resumed_run_has_the_journalled_time_and_says_that_it_lacks_the_answers(tmp_path):
    with paying(tmp_path, Scenario(get("/pay?cents=30"), DUE)) as (session, api):
        clock = latest(session.run.journal.events, RequestTime)
        assert clock.zone == "JST-9" and clock.started < clock.at < datetime.now(UTC)
        long_ago = datetime(2024, 2, 29, 20, tzinfo=UTC)
        session.run.record(clock.model_copy(update={"at": long_ago, "started": long_ago}))
        with DebugSession(session.run, session.url, session.scenario) as resumed:
            assert json.loads(resumed.playground.send(get("/today")).response.text) == "2024-03-01"
            baseline = resumed.replicas.reproduce()
        assert not baseline.confirmed
        assert f"diverged: it called POST {api.url}/charges" in baseline.detail
        assert "never stored" in baseline.detail and len(api.calls) == 1
