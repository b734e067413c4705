"""A request that fails only because it is recorded is never taken for a bug of the service's."""

import pytest

from autodebugger.problem.exchange import Expectation, Scenario
from autodebugger.session.interference import InterferenceError
from autodebugger.session.localizer import Localizer
from autodebugger.support.errors import ReplicaError
from tests.support.repos import make_repo, make_session
from tests.support.servers import serve
from tests.support.shop import get

pytestmark = pytest.mark.slow

APP = """
    import os, sys
    from flask import Flask

    app = Flask(__name__)
    LIVE = os.getcwd() == {repo!r}

    @app.get("/")
    def view():
        strange = [name for name in sys._getframe().f_code.co_names if name.endswith("on__")]
        if {condition}:
            raise LookupError({message})
        return {answer}
"""
SERVER = ["{python}", "-m", "flask", "run", "--port", "{port}"]


@pytest.fixture
def debugging(tmp_path):
    def start(steps, condition="strange", message="", answer="'wrong'"):
        repo = tmp_path / "service"
        app = APP.format(repo=str(repo), condition=condition, message=message, answer=answer)
        scenario = Scenario(get("/"), Expectation(200, '"right"'))
        with (
            serve(make_repo(repo, {"app.py": app}), SERVER) as live,
            make_session(repo, url=live.url, scenario=scenario) as session,
            pytest.raises((InterferenceError, ReplicaError)) as raised,
        ):
            try:
                for step in steps:
                    step(session.localizer)
            finally:
                kept = session.localizer.latest
        return raised.value, kept

    return start


def test_an_exception_that_names_a_hook_needs_no_replica(debugging):
    error, kept = debugging([Localizer.record_live], message="strange")
    assert "LookupError: the exception names one of the recorder's hooks" in str(error)
    assert kept is None


def test_a_replica_that_fails_only_when_recorded_shows_that_the_fault_is_ours(debugging):
    error, kept = debugging([Localizer.record_live, Localizer.record_on_replica])
    assert "only when recorded, and else answers 200 wrong" in str(error)
    assert kept is None


def test_our_crash_does_not_stand_in_for_the_real_one(debugging):
    error, kept = debugging([Localizer.record_on_replica], answer="1 / 0")
    assert "only when recorded, and else raises ZeroDivisionError" in str(error)
    assert kept is None


def test_a_crash_that_only_the_live_service_has_stays_its_own(debugging):
    error, kept = debugging([Localizer.record_live, Localizer.record_on_replica], condition="LIVE")
    assert type(error) is ReplicaError
    assert kept.symptom.exception == "LookupError"
