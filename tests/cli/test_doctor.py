"""Each ordinary mistake gets one message, with the next step and the right exit status."""

import json
import shutil
import socket
import subprocess

import pytest

from autodebugger.settings.workspace import Workspace
from autodebugger.target.runtimes import runtimes
from tests.support.attaching import needs_ptrace
from tests.support.command import command
from tests.support.echo import SOURCE, echo_service, seen_by
from tests.support.repos import git, make_repo, write_files
from tests.support.servers import free_port, serve, wait_for
from tests.support.services import make_shop

ECHO = ["{python}", "echo.py", "{port}"]


def doctor(*args, cwd=None):
    done = command("doctor", *args, "--format", "json", cwd=cwd)
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return done.returncode, {check["name"]: check for check in report["checks"]}


def error_of(done, status):
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    assert (done.stdout + done.stderr).lower().count("error: ") == 1
    return " ".join(done.stderr.split())


def both_say(args, status, problem, next_step, debug_args=()):
    """`doctor` and `debug` agree on what is wrong."""
    doctors_status, checks = doctor(*args)
    (failed,) = (check for check in checks.values() if check["result"] == "failed")
    assert doctors_status == status
    assert problem in failed["detail"] and next_step in failed["next_step"]
    message = error_of(command("debug", *args, *debug_args), status)
    assert problem in message and next_step in message


def test_a_sound_set_up_passes_and_the_service_gets_no_request(tmp_path):
    with echo_service(tmp_path, runtime=True) as server:
        done = command("doctor", server.url)
        assert seen_by(server) == []
    assert done.returncode == 0
    assert f"Process {server.process.pid}" in done.stdout and "Loaded in 1 worker" in done.stdout


def test_a_closed_port():
    both_say([f"127.0.0.1:{free_port()}"], 3, "Nothing is listening", "Start the service")


def test_a_service_that_is_not_python():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        port = sock.getsockname()[1]
        other = subprocess.Popen([shutil.which("sleep"), "200"], pass_fds=[sock.fileno()])
    try:
        both_say([f"127.0.0.1:{port}"], 3, "not a Python interpreter", "Python service behind it")
    finally:
        other.kill()
        other.wait()


@pytest.mark.slow
@needs_ptrace
def test_a_service_with_no_runtime(tmp_path):
    with echo_service(tmp_path) as server:
        status, checks = doctor(server.url)
        assert (status, checks["runtime"]["result"]) == (0, "warning")
        assert "autodebugger run -- " in checks["runtime"]["next_step"]
        assert not (tmp_path / ".autodebugger").exists()
        message = error_of(command("debug", server.url, "--expect-status", "201"), 3)
        assert "has no runtime" in message and "--yes" in message and "autodebugger run" in message


@pytest.mark.slow
def test_a_folder_that_is_no_repo_then_has_no_commit_then_no_identity(tmp_path):
    with serve(write_files(tmp_path, {"echo.py": SOURCE}), ECHO, runtime=False) as server:
        both_say([server.url], 3, "not in a git repo", "git init")
        git(tmp_path, "init", "--quiet")
        git(tmp_path, "config", "user.useConfigOnly", "true")
        failed = doctor(cwd=tmp_path)[1]["git"]
        assert "has no commit" in failed["detail"] and "git commit" in failed["next_step"]
        assert "has no commit" in error_of(command("debug", server.url, "--commit"), 3)
        someone = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
        git(tmp_path, *someone, "commit", "--quiet", "--allow-empty", "--message", "Start")
        failed = doctor(cwd=tmp_path)[1]["git"]
        assert "who you are" in failed["detail"] and "git config" in failed["next_step"]
        assert "who you are" in error_of(command("debug", server.url, "--commit"), 3)
        assert seen_by(server) == []


def test_a_broken_problem_file(tmp_path):
    repo = make_repo(tmp_path, {"bug.json": '{"repro": {"path": "/a",}}'})
    both_say(["--problem", repo / "bug.json", "--repo", repo], 2, "line 1, column", "Correct it")


@pytest.mark.parametrize(
    ("runtime", "text", "reason"),
    [
        (False, '{"typeName": "echo"', "not JSON"),
        (True, '{"typeName": "Echo", "methodName": "respnd"}', "respond"),
    ],
)
def test_a_broken_probe_file(tmp_path, runtime, text, reason):
    with echo_service(tmp_path, runtime=runtime):
        workspace = Workspace.of(tmp_path).create()
        (workspace.probes / "mine.json").write_text(text)
        wait_for(lambda: not runtime or any(status.probes for status in runtimes(workspace)))
        status, checks = doctor(cwd=tmp_path)
    assert status == 2
    assert "mine.json" in checks["probes"]["detail"] and reason in checks["probes"]["detail"]


def test_a_probe_folder_that_others_can_write(tmp_path):
    Workspace.of(make_repo(tmp_path, {})).create().probes.chmod(0o777)
    status, checks = doctor(cwd=tmp_path)
    assert status == 3 and "chmod go-w" in checks["workspace"]["next_step"]


@pytest.mark.slow
def test_a_request_that_hangs(tmp_path):
    stuck = "import time\ndef wsgi(environ, start_response):\n    time.sleep(600)\n"
    repo = make_shop(tmp_path, {"shop.py": stuck})
    with serve(repo, ["{python}", "plain.py", "{port}"]) as server:
        done = command("debug", f"{server.url}/hang", env={"AD_REQUEST_TIMEOUT": "0.5"})
    message = error_of(done, 3)
    assert "GET /hang got no whole answer" in message and "AD_REQUEST_TIMEOUT" in message
