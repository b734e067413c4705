import json

import pytest

from autodebugger.problem.exchange import Request
from autodebugger.settings.workspace import Workspace
from autodebugger.target.client import send
from autodebugger.target.runtimes import runtimes
from tests.support.attaching import needs_ptrace
from tests.support.command import command
from tests.support.door import SERVER
from tests.support.faults import APP
from tests.support.repos import git, make_repo
from tests.support.servers import serve

pytestmark = pytest.mark.slow


@needs_ptrace
@pytest.mark.usefixtures("no_regression_test")
def test_debug_fixes_a_service_started_without_run_and_takes_its_runtime_away(tmp_path):
    repo, path = make_repo(tmp_path / "shop", {"app.py": APP}), "/total?2,3"
    with serve(repo, SERVER, runtime=False) as server:
        flags = ["--expect-json", '{"cents": 10}', "--commit", "--yes", "--format", "json"]
        done = command("debug", server.url + path, *flags, "--budget=600", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert server.process.poll() is None and not runtimes(Workspace.of(repo))
    result = json.loads(done.stdout)
    assert result["outcome"] == "fixed" and "Attached to pid" in done.stderr
    assert git(repo, "status", "--porcelain") == ""

    git(repo, "worktree", "add", "--detach", tmp_path / "fixed", result["fix"]["commit"])
    with serve(tmp_path / "fixed", SERVER, runtime=False) as fixed:
        assert send(fixed.url, Request("GET", path)).content() == {"cents": 10}
