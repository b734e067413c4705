"""`debug`, `resume` and `doctor` with a scripted model, as a user runs them."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.model_server import KEY, Fail, call, model_server, say
from tests.support.repos import git, make_repo
from tests.support.servers import AUTODEBUGGER, autodebugger, serve, wait_for
from tests.support.terminal import PROMPT, at_terminal, exit_status, seen_until, typed
from tests.support.till import FILES, PLANTED, PROBLEM, SERVER, SERVICE_ENV, whole_loop

UNCONFINED = "--replica-unconfined"
LONG = "I am thinking aloud, at such length that the reply is still coming when it is stopped. " * 2


@pytest.fixture
def till(tmp_path):
    """The repo, and the words that start `debug` on its service."""
    repo = make_repo(tmp_path / "repo", FILES)
    (problem := tmp_path / "problem.json").write_text(json.dumps(PROBLEM))
    with serve(repo, SERVER, env=SERVICE_ENV) as server:
        yield repo, ["debug", server.url, "--problem", str(problem), UNCONFINED]


def test_at_a_terminal_the_loop_ends_in_a_commit_and_follow_ups_are_answered(till):
    repo, debug = till
    follow_ups = [
        call("read_result", handle="e1"),
        say("Only the price route \x1b]0;owned\x07calls it."),
        say(LONG, cut="hang"),
        say("Still here."),
    ]
    with model_server([*whole_loop(specialists=True), *follow_ups]) as model:
        words = [*AUTODEBUGGER, *debug, "--commit", "--specialists"]
        with at_terminal(words, repo, env=model.env("anthropic")) as child:
            # The playbook may find rival patches, and ask which is right.
            while child.expect_exact(["not sure: ", "ask_symbol"]) == 0:
                child.send("\r")
            first = seen_until(child, PROMPT)
            answer = typed(child, "why is nothing else affected?")
            source = typed(child, "source discounted")
            child.send("Think it over.\r")
            child.expect_exact("thinking aloud")
            child.sendintr()
            stopped = seen_until(child, PROMPT)
            after = typed(child, "Are you there?")
            child.send("exit\r")
            assert exit_status(child) == 0

    assert "SendLog: set_probe" in first
    assert "the fix is committed" in first
    assert "Only the price route \\x1b]0;owned\\x07calls it." in answer
    assert "read_result" in answer
    assert "Outcome: fixed" in answer
    assert "def discounted" in source
    assert "The run is kept" in stopped
    assert "Still here." in after
    assert "divide_up" in git(repo, "log", "-p", "--branches=autodebugger/*", "-1")
    (transcript,) = (repo / ".autodebugger" / "results").glob("Orchestrator-*.txt")
    assert "why is nothing else affected?" in transcript.read_text()
    assert "Only the price route" in transcript.read_text()
    sent = "".join(seen.text for seen in model.requests)
    assert "till/prices.py" in model.requests[0].told[0]
    assert [secret for secret in (*PLANTED.values(), KEY) if secret in sent] == []


def test_a_stopped_run_is_resumed_from_its_journal_and_ends_in_a_commit(till):
    repo, debug = till
    script = list(whole_loop())
    script.insert(6, say(LONG, cut="hang"))
    with model_server(script) as model:
        words = [*debug, "--yes", "--format", "json"]
        env = {**os.environ, **model.env("azure")}
        with subprocess.Popen([*AUTODEBUGGER, *words], env=env, stdout=subprocess.PIPE) as first:
            wait_for(lambda: len(model.requests) == 7 or first.poll() is not None, timeout=280)
            first.send_signal(signal.SIGINT)
            stopped = json.loads(first.stdout.read())
        assert (first.returncode, stopped["interrupted"]) == (130, True)
        assert not list((repo / ".autodebugger" / "probes").glob("*.json"))

        # Another provider, and the credential that the journal holds only by name.
        variable = re.search(r"AD_SECRET_\w+", Path(stopped["transcript"]).read_text())[0]
        env = {**model.env(), variable: PLANTED["header"]}
        words = ["--model", "openai/scripted", "--commit", "--yes", UNCONFINED, "--format", "json"]
        done = autodebugger("resume", "last", *words, cwd=repo, env=env)

    result = json.loads(done.stdout)
    assert (done.returncode, result["run"], result["outcome"]) == (0, stopped["run"], "fixed")
    assert "divide_up" in git(repo, "show", result["fix"]["commit"])
    assert model.requests[7].results == model.requests[6].results
    assert "the user has resumed" in model.requests[7].told[-1]


def test_when_the_model_fails_midway_the_playbooks_findings_stand(till):
    repo, debug = till
    with model_server([call("list_symbols"), Fail(401)]) as model:
        words = [*debug, "--commit", "--yes", "--format", "json"]
        done = autodebugger(*words, cwd=repo, env=model.env())

    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["outcome"] == "fixed" else 3)
    assert "till/prices.py" in [suspect["file"] for suspect in result["suspects"]]
    assert not result["fix"] or result["fix"]["commit"]
    assert done.stderr.count("refused the key") == 1


def test_with_no_model_a_demo_is_resumed_and_no_model_library_is_imported(tmp_path):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "OPENAI_API_KEY": "another-tools", "TMPDIR": tmp_path}
    first = autodebugger("demo", "--budget", "0.001", UNCONFINED, cwd=tmp_path, env=env)
    words = ["resume", "--budget", "240", "--commit", UNCONFINED, "--format", "json"]
    second = autodebugger(*words, cwd=tmp_path, env=env)

    assert (first.returncode, second.returncode) == (1, 0)
    assert json.loads(second.stdout)["fix"]["commit"]
    imported = set(re.findall(r"^import time:.*\| +(\w+)", first.stderr + second.stderr, re.M))
    assert "autodebugger" in imported
    assert not imported & {"semantic_kernel", "openai", "anthropic", "genai_prices", "mcp"}


def test_doctor_checks_that_the_model_calls_a_tool(tmp_path):
    repo = make_repo(tmp_path, {})
    with model_server([call("fetch_word"), lambda seen: say(seen.last["word"])]) as model:
        done = autodebugger("doctor", "--format", "json", cwd=repo, env=model.env())

    check = json.loads(done.stdout)["checks"][-1]
    assert (done.returncode, check["name"], check["result"]) == (0, "model", "passed")
