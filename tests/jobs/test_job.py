"""How a run ends, and the console, on a real service with the real tools."""

import json
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from autodebugger.jobs.pastruns import find_run
from autodebugger.settings.workspace import Workspace
from autodebugger.target.probe_files import probe_files
from tests.support.repos import git, make_repo
from tests.support.scripted_job import main, program
from tests.support.servers import serve, wait_for
from tests.support.terminal import PROMPT, at_terminal, exit_status, seen_until, typed

FILES = {
    "prices.py": """
        def total(items):
            cents = sum(items)
            cents * 2
    """,
    "app.py": """
        import json
        import sys
        from wsgiref.simple_server import make_server

        from prices import total


        def app(environ, start_response):
            items = [int(n) for n in environ["QUERY_STRING"].split(",") if n]
            body = json.dumps({"cents": total(items) + 0, "note": "\\x1b[2J"})
            start_response("200 OK", [("Content-Type", "application/json")])
            return [body.encode()]


        if __name__ == "__main__":
            make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
    """,
}
PROBLEM = {"repro": "/total?2,3", "expect": {"json": {"cents": 10, "note": "\x1b[2J"}}}
FIX = [
    "try_patch",
    {"edits": [{"file": "prices.py", "old": "cents * 2", "new": "return cents * 2"}]},
]
PROBE = ["set_probe", {"target": "prices.py:3"}]
REPLICA = ["send_request", {"to": "replica"}]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_regression_test")]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("shop"), FILES)
    with serve(repo, ["{python}", "app.py", "{port}"]) as server:
        yield repo, server.url


@pytest.fixture
def own_shop(tmp_path):
    repo = make_repo(tmp_path / "shop", FILES)
    with serve(repo, ["{python}", "app.py", "{port}"]) as server:
        yield repo, server.url


def sitting(url, steps, **choices):
    return program(url, PROBLEM, steps, **choices)


@pytest.fixture
def sit(monkeypatch, capsys):
    """A sitting in this process. Gives its status, output and errors."""

    def sit(repo, url, steps, **choices):
        monkeypatch.chdir(repo)
        return main(url, PROBLEM, choices, steps), *capsys.readouterr()

    return sit


def without_terminal(repo, argv):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(argv, cwd=repo, text=True, **pipes)


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_removes_probes_ends_replicas_and_saves_the_run(shop, stop):
    repo, url = shop
    steps = [PROBE, REPLICA, "wait"] if stop == signal.SIGINT else [PROBE, "wait"]
    process = without_terminal(repo, sitting(url, steps, format="json"))
    assert any("Waiting to be stopped" in line for line in process.stderr)
    replicas = psutil.Process(process.pid).children(recursive=True)
    assert bool(replicas) == (REPLICA in steps)
    assert probe_files(Workspace.of(repo))
    process.send_signal(stop)
    out, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert not probe_files(Workspace.of(repo))
    assert not alive(replicas)
    result = json.loads(out)
    assert result["interrupted"]
    assert "SendLog.set_probe" in Path(result["transcript"]).read_text()


def test_a_terminal_that_is_closed_leaves_no_probe_and_a_saved_run(shop):
    repo, url = shop
    with at_terminal(sitting(url, [PROBE, "wait"]), repo) as child:
        seen_until(child, "Waiting to be stopped")
        process = psutil.Process(child.pid)
        child.ptyproc.fileobj.close()
        wait_for(lambda: not alive([process]))
    assert not probe_files(Workspace.of(repo))
    assert find_run(repo, "last").state == "interrupted"


def test_a_fault_of_ours_gives_one_line_a_log_and_a_saved_run(shop, sit):
    repo, url = shop
    status, out, errors = sit(repo, url, [PROBE, "crash"])
    assert (status, out, "Traceback" in errors) == (70, "", False)
    log = Path(re.search(r"^error: .*KeyError: 'our own slip'.* in (\S+)$", errors, re.M)[1])
    assert 'raise KeyError("our own slip")' in log.read_text()
    log.unlink()
    assert not probe_files(Workspace.of(repo))
    assert find_run(repo, "last").state == "error"


def test_commit_apply_and_push_act_when_their_flags_say_so(own_shop, tmp_path, sit):
    repo, url = own_shop
    git(tmp_path, "init", "--quiet", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", str(tmp_path / "remote.git"))
    git(repo, "push", "origin", "main")
    flags = {"commit": True, "apply": True, "push": True, "format": "json"}
    status, out, errors = sit(repo, url, [FIX], **flags)
    assert status == 0, errors
    fix = json.loads(out)["fix"]
    assert git(tmp_path / "remote.git", "rev-parse", fix["branch"]) == fix["commit"]
    assert "return cents * 2" in (repo / "prices.py").read_text()
    assert git(repo, "branch", "--show-current") == "main"


def test_a_hook_that_refuses_leaves_the_patch_saved_and_its_words_shown(own_shop, sit):
    repo, url = own_shop
    hook = repo / ".git" / "hooks" / "pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho no commits on Fridays\nexit 1\n")
    hook.chmod(0o755)
    _, out, errors = sit(repo, url, [FIX], commit=True, format="json")
    result = json.loads(out)
    assert (result["outcome"], result["fix"]["commit"]) == ("fixed", None)
    assert "no commits on Fridays" in errors
    assert "no commits on Fridays" in result["error"]
    git(repo, "apply", "--check", result["fix"]["file"])


def test_the_console_takes_commands_until_exit(own_shop):
    repo, url = own_shop
    with at_terminal(sitting(url, ["ask", FIX]), repo) as child:
        seen_until(child, "What is wrong?")
        child.sendline("it crashes")
        shown = seen_until(child, "Commit this fix on a new branch?")
        assert "Heard it crashes" in shown
        assert "+    return cents * 2" in shown
        child.sendline("n")
        assert "Fixed." in seen_until(child, PROMPT)
        assert git(repo, "branch", "--format=%(refname:short)") == "main"

        assert re.search(r"▶ 3 │ +cents \* 2", typed(child, "source"))
        child.send("usages tot\t")
        child.expect_exact("al")
        assert "total(items) + 0" in typed(child, "")
        assert "There is no probe" in typed(child, "snapshots")
        assert "installed" in typed(child, "probe prices.py:3 --when cents > 1 --log got {cents}")
        assert re.search(r"GET /total\?2,3 500 .* live #1", typed(child, "send"))
        assert "live #2" in typed(child, "\x1b[A")
        assert "got 5" in typed(child, "snapshots")
        assert "Did you mean `source`?" in typed(child, "sorce")
        assert "Write it as: usages NAME" in typed(child, "usages")
        assert "-    cents * 2" in typed(child, "half a line\x03diff")
        assert "Committed" in typed(child, "commit --branch mine")
        assert "live #3" in typed(child, "send curl -H 'X-Api-Key: k-77ab-91cd-3' " + url)
        child.send("exit\r")
        assert exit_status(child) == 0

    workspace = Workspace.of(repo)
    assert "return cents * 2" in git(repo, "show", "mine:prices.py")
    assert git(repo, "status", "--porcelain") == ""
    assert not probe_files(workspace)
    transcript = Path(find_run(repo, "last").outline.finished.transcript).read_text()
    assert "User: calls FindUsages.find_usages" in transcript
    assert "commit --branch mine" in workspace.history.read_text()
    assert "k-77ab-91cd-3" not in workspace.history.read_text() + transcript


@pytest.mark.parametrize(("keys", "status"), [("\x03", 130), ("\x04", 1)])
def test_ctrl_c_or_ctrl_d_at_the_prompt_ends_the_run_cleanly(shop, keys, status):
    repo, url = shop
    with at_terminal(sitting(url, [PROBE]), repo) as child:
        seen_until(child, PROMPT)
        child.send(keys)
        assert exit_status(child) == status
    assert not probe_files(Workspace.of(repo))
    assert find_run(repo, "last").state == "inconclusive"


def test_yes_means_no_question_and_no_prompt_even_at_a_terminal(shop):
    repo, url = shop
    with at_terminal(sitting(url, [], yes=True), repo) as child:
        assert exit_status(child) == 1
        assert PROMPT not in child.before
