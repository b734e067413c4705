import pytest
from pydantic import SecretStr

from autodebugger.journal.facts import ProblemSet, RunStarted
from autodebugger.problem.statement import problem_from_flags
from autodebugger.session.run import User
from autodebugger.session.runs import redactor_for, reopen_session, start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from tests.support.findings import journalled_session

URL = "http://127.0.0.1:8000"
TOKEN = "Bearer 9f8e7d6c5b4a-3210"


def started(repo, settings, **flags):
    problem, redactor = problem_from_flags(f"{URL}/orders?n=1", **flags), redactor_for(settings)
    fact = RunStarted(command="debug", repo=str(repo), url=URL, problem=problem.stored(redactor))
    return start_session(Workspace.of(repo), settings, fact, User(), problem.scenario, redactor)


def reopened(session):
    return reopen_session(session.run.workspace, Settings(), session.run.id, User())


def test_a_reopened_run_has_its_problem_and_goes_on_from_its_last_event(tmp_path):
    with started(tmp_path, Settings(), json_body='{"n": 1}', expect_json="[1]") as session:
        session.run.say("first")
    with reopened(session) as again:
        again.run.say("second")
    assert (again.url, again.scenario) == (URL, session.scenario)
    assert [event.id for event in again.run.journal.events] == ["e1", "e2", "e3"]


def test_a_problem_that_was_set_later_is_the_one_restored(tmp_path):
    later = ProblemSet(url=URL, problem={"repro": {"path": "/later"}})
    with journalled_session(tmp_path, later) as session, reopened(session) as again:
        assert (again.url, again.need_scenario().repro.path) == (URL, "/later")


def test_a_credential_is_not_stored_and_comes_back_from_its_variable(tmp_path, monkeypatch):
    settings = Settings(git_password=SecretStr("ghx-55aa-77bb"))
    with started(tmp_path, settings, headers=[f"Authorization: {TOKEN}"]) as session:
        session.run.say("the service said 9f8e7d6c5b4a-3210 and ghx-55aa-77bb")
    stored = b"".join(f.read_bytes() for f in session.run.workspace.root.iterdir() if f.is_file())
    assert b"the service said" in stored
    assert b"9f8e7d6c5b4a" not in stored
    assert b"55aa" not in stored
    with reopened(session) as again, pytest.raises(InputError, match="AD_SECRET_AUTHORIZATION"):
        again.need_scenario()
    monkeypatch.setenv("AD_SECRET_AUTHORIZATION", TOKEN)
    with reopened(session) as again:
        assert again.scenario == session.scenario


def test_an_unknown_run_is_named(tmp_path):
    with pytest.raises(InputError, match="no run 'nope'"):
        reopen_session(Workspace.of(tmp_path), Settings(), "nope", User())


def test_a_permission_that_is_lent_for_one_step_ends_with_it(tmp_path):
    with journalled_session(tmp_path, user=User(yes=True)) as session:
        with session.run.allowing("push"):
            assert session.run.approve("push", "?")
            assert not session.run.approve("apply", "?")
        assert not session.run.approve("push", "?")
