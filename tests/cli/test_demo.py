"""The demo from end to end, with the real playbook."""

import json
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.support.command import command
from tests.support.example import EXAMPLE, FIXES, PROBLEMS, fault
from tests.support.repos import git, make_repo
from tests.support.servers import AUTODEBUGGER, autodebugger, listening, wait_for
from tests.support.terminal import at_terminal

ROOT = EXAMPLE.parent
FAULT = "suitable-rooms"
PATIENT = ("--budget", "600", "--replica-unconfined")


@pytest.fixture
def scratch(tmp_path):
    """The environment that keeps the scratch repo among the test's own files."""
    (tmp_path / "tmp").mkdir()
    return {"TMPDIR": str(tmp_path / "tmp")}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
def test_from_a_wheel_it_is_resumed_and_commits_with_no_git_identity_or_model(tmp_path, scratch):
    build = ["uv", "build", "--wheel", "--offline", "--out-dir", tmp_path, ROOT]
    built = subprocess.run(build, capture_output=True, text=True)
    if built.returncode and "network" in built.stderr.lower():
        pytest.skip("the build backend is not in uv's cache")
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (here := tmp_path / "here").mkdir()
    env = {**scratch, "PYTHONPATH": str(tmp_path / "site")}
    env |= {"PYTHONPROFILEIMPORTTIME": "1", "OPENAI_API_KEY": "another-tools"}
    env |= {"PYTHONDONTWRITEBYTECODE": ""}
    # As under a git hook.
    other = make_repo(tmp_path / "other", {"notes.txt": "Mine"})
    env |= {"GIT_DIR": str(other / ".git")}
    refs = git(other, "show-ref")

    first = autodebugger("demo", FAULT, "--budget=0.001", "--replica-unconfined", cwd=here, env=env)
    done = autodebugger("resume", *PATIENT, "--commit", "--format=json", cwd=here, env=env)

    assert (first.returncode, done.returncode) == (1, 0), done.stderr[-2000:]
    imported = set(re.findall(r"^import time:.*\| +(\w+)", first.stderr + done.stderr, re.M))
    assert "autodebugger" in imported
    assert not imported & {"semantic_kernel", "openai", "anthropic", "genai_prices", "mcp"}
    result = json.loads(done.stdout)
    repo, (file, _, fixed) = Path(result["repo"]), FIXES[FAULT]
    assert str(repo) in first.stderr
    assert (result["root_cause"]["file"], result["root_cause"]["line"]) == fault(FAULT)
    assert fixed in git(repo, "show", f"{result['fix']['commit']}:{file}")
    assert git(repo, "status", "--porcelain", "--branch") == "## main"
    assert json.loads(command("show", "--format=json", cwd=here).stdout) == result
    assert list(here.iterdir()) == []
    assert (git(other, "show-ref"), git(other, "status", "--porcelain")) == (refs, "")


@pytest.mark.slow
def test_a_demo_that_is_killed_leaves_no_service(tmp_path, scratch):
    if not psutil.LINUX:
        pytest.skip("only Linux ends a child with its parent")
    with at_terminal([*AUTODEBUGGER, "demo"], tmp_path, env=scratch) as child:
        child.expect(r"127\.0\.0\.1:(\d+)/")
        port = int(child.match[1])
        assert listening(port)
        psutil.Process(child.pid).kill()
        wait_for(lambda: not listening(port))


def test_the_scenarios_are_listed_and_a_wrong_name_gets_them():
    listed = json.loads(command("demo", "--list", "--format=json").stdout)["scenarios"]
    assert [scenario["name"] for scenario in listed if "problem" in scenario] == list(PROBLEMS)
    assert {"log_spike", "performance", "slow_query", "bad_config"} < {s["name"] for s in listed}
    assert "no scenario 'nope'. Try: unbook, " in command("demo", "nope").stderr
