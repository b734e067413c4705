import json

from autodebugger.service.client import send
from autodebugger.service.runtimes import runtimes
from autodebugger.workspace import Workspace
from tests.support.attaching import needs_ptrace
from tests.support.command import command
from tests.support.example import PROBLEMS, SERVER, make_example, scenario
from tests.support.repos import git
from tests.support.servers import serve


@needs_ptrace
def test_debug_fixes_a_demo_fault_in_a_service_started_without_run(tmp_path):
    repo, bug = make_example(tmp_path / "rooms"), scenario("unbook")
    expected = json.dumps(PROBLEMS["unbook"]["expect"]["json"])
    with serve(repo, SERVER, runtime=False) as server:
        for request in bug.setup:
            send(server.url, request)
        flags = ["--expect-json", expected, "--commit", "--yes", "--format", "json"]
        done = command("debug", server.url + bug.repro.path, *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert server.process.poll() is None and not runtimes(Workspace.of(repo))
    result = json.loads(done.stdout)
    assert result["outcome"] == "fixed" and "Attached to pid" in done.stderr
    assert git(repo, "status", "--porcelain") == ""

    git(repo, "worktree", "add", "--detach", tmp_path / "fixed", result["fix"]["commit"])
    with serve(tmp_path / "fixed", SERVER, runtime=False) as fixed:
        for request in bug.setup:
            send(fixed.url, request)
        assert bug.expect.met_by(send(fixed.url, bug.repro))
