"""The panel's flags, and evidence that is added at a pause or with `resume`."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from autodebugger.cli import build_app
from autodebugger.console import questions
from autodebugger.console.questions import ask_for_evidence
from autodebugger.investigation.result import finish_run
from autodebugger.support.errors import InputError, RefusedError
from tests.support.findings import journalled_session
from tests.support.model_server import call, model_server, say
from tests.support.repos import make_repo


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(make_repo(tmp_path / "shop", {"shop.py": "", "core": b"\x7fELF\2\1\1\0" * 9}))
    with journalled_session(Path.cwd()) as session:
        finish_run(session.run)
    return Path.cwd()


def resume(*flags, env=None):
    return CliRunner().invoke(build_app(), ["resume", *flags], env=env, catch_exceptions=False)


@pytest.mark.slow
def test_with_no_terminal_a_pause_stops_the_run_and_resume_adds_a_file(repo):
    log = repo / "registro é.log"
    log.write_bytes("conexión rechazada\r\n".encode("utf-16"))
    one_round = [say("Nada."), call("decide", decision="continue", reason="?", wanted="Logs.")]
    with model_server([*one_round, say("Otra.")] * 2) as server:
        first = resume("--panel", "--pause", env={**server.env(), "PROMPT_LANGUAGE": "es"})
        assert len(server.requests) == 3
        # The run remembers its panel, its models and its language.
        resume("--pause", "--evidence", str(log), env={**server.env(), "AD_MODEL": None})
    assert "Diagnostician (scripted)\n  Nada." in first.stdout
    assert "Paused after round 1" in first.stderr
    assert first.exit_code == 1
    told = server.requests[3].told[0]
    assert "registro é.log:\nconexión rechazada" in told
    assert "Es la ronda 2" in told


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--pause"], "Add --panel"),
        (["--panel"], "The panel needs a model"),
        (["--panel", "--model", "none"], "--model none allows none"),
        (["--panel", "--evidence", "gone.log"], "Cannot read the evidence file"),
        (["--panel", "--evidence", "shop.py"], "holds no text"),
        (["--panel", "--evidence", "core"], "holds no text"),
    ],
)
def test_wrong_flags_are_refused_before_anything_runs(repo, flags, why):
    with pytest.raises(InputError, match=why):
        resume(*flags)


def test_a_run_that_is_at_work_elsewhere_is_not_resumed(repo, monkeypatch):
    monkeypatch.setattr(
        "autodebugger.jobs.resumed_run.is_attended", lambda *_, elsewhere: elsewhere
    )
    assert "There is no patch to commit." in resume("--commit").stderr
    with journalled_session(repo) as session, pytest.raises(RefusedError, match="still at work"):
        resume(session.run.id)


def test_at_a_pause_a_file_that_cannot_be_read_is_asked_for_again(tmp_path, monkeypatch):
    (tmp_path / "my log").write_text("\0\0\0Pool exhausted")
    replies, asked = iter(["@nowhere", f"@ '{tmp_path}/my log'"]), []
    monkeypatch.setattr(questions, "ask", lambda question: asked.append(question) or next(replies))
    assert ask_for_evidence("Add evidence:") == "my log:\nPool exhausted"
    assert "Cannot read the evidence file nowhere" in asked[1]
