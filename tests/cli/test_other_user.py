"""Root debugs a service of www-data, in a repo that is a third user's."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import gunicorn
import pytest

from autodebugger.problem.exchange import Request
from autodebugger.replica import Allowance, TreeSnapshot
from autodebugger.settings import Settings
from autodebugger.target.client import send
from autodebugger.target.discovery import find_service
from tests.support.attaching import needs_ptrace
from tests.support.outside import need_program
from tests.support.parcels import FAILING, FILES, PASSING, RIGHT, at_socket, nginx
from tests.support.repos import git, make_repo
from tests.support.servers import AUTODEBUGGER, autodebugger, serve, server_folder, wait_for

pytestmark = [
    pytest.mark.slow,
    needs_ptrace,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can debug another user's service"),
]

OWNER, SERVICE = 4242, 33
TELLING = {
    "served.py": f"""
        import multiprocessing
        import os

        from on_wsgi import app

        assert os.getuid() == {SERVICE} and not os.access("deploy.key", os.R_OK)
        multiprocessing.Lock()
    """,
    "test_fees.py": f"""
        import os

        import fees


        def test_a_plain_quote():
            assert os.getuid() == {SERVICE}
            assert fees.quote(1, False)["price"] == 400
    """,
    ".gitignore": "__pycache__/\n*.key\n",
    "deploy.key": "for its owner alone",
}


@pytest.fixture
def site():
    """`current` leads to the code, which the service may only read."""
    with server_folder() as name:
        site = Path(name)
        site.chmod(0o777)
        repo = make_repo(site / "release", {**FILES, **TELLING})
        (repo / "deploy.key").chmod(0o600)
        git(repo, "config", "--remove-section", "user")
        hook = repo / ".git/hooks/pre-commit"
        hook.write_text(f'#!/bin/sh\necho "$(id -u) $AD_OPENAI_KEY" > {site}/hook\n')
        hook.chmod(0o755)
        for path in (repo, *repo.rglob("*")):
            os.chown(path, OWNER, OWNER)
        (site / "current").symlink_to("release")
        shutil.copytree(Path(gunicorn.__file__).parent, site / "libraries/gunicorn")
        yield site


def command_for(site, bind):
    """Its master is root. Debian's Python is one that other users can read."""
    python = need_program("python3", "/usr/bin")
    options = f"--user {SERVICE} --group {SERVICE} --chdir {site}/current --bind {bind}"
    return ["env", f"PYTHONPATH={site}/libraries", python, "-Bm", "gunicorn", *options.split()]


def not_the_owners(repo):
    return [path for path in repo.rglob("*") if path.lstat().st_uid != OWNER]


def test_the_fix_is_tried_as_the_service_and_committed_as_the_owner(site):
    repo, at = site / "release", site / "parcels.sock"
    (site / ".gitconfig").write_text("[user]\nname = Root\nemail = root@example.com\n")
    env = {"AD_OPENAI_KEY": "sk-root", "HOME": str(site)}
    with (
        at_socket(site, [*command_for(site, f"unix:{at}"), "served:app"], at) as process,
        nginx(site, f"proxy_pass http://unix:{at}:/;") as proxy,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.delenv("GIT_CONFIG_GLOBAL")
        wait_for(lambda: send(proxy.url, Request("GET", f"/api{PASSING}")).status == 200)
        flags = ["--expect-json", RIGHT, "--commit", "--apply", "--yes", "--model=none"]
        flags += ["--format=json", "--budget=600", "--pid", process.pid]
        done = autodebugger("debug", f"{proxy.url}/api{FAILING}", *flags, cwd=site, env=env)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    checks = {check["name"]: check["result"] for check in result["fix"]["checks"]}
    assert result["outcome"] == "fixed" and "skipped" not in checks.values(), checks
    assert (site / "hook").read_text() == f"{OWNER} \n"
    assert not_the_owners(repo) == []
    assert (repo / ".autodebugger").stat().st_mode & 0o777 == 0o700
    assert (repo / ".autodebugger/journal.sqlite").stat().st_mode & 0o777 == 0o600
    log = git(repo, "--git-dir=.git", "log", "-1", "--format=%an", result["fix"]["commit"])
    assert log == "Root"


def test_the_workspace_is_lent_while_a_runtime_stays_and_comes_back_after_a_kill(site):
    repo = site / "release"
    command = [*command_for(site, "127.0.0.1:{port}"), "served:app"]
    with serve(site, command, runtime=False) as server:
        assert send(server.url, Request("GET", PASSING)).status == 200
        with (
            TreeSnapshot.take(find_service(server.url), Settings(), Allowance()) as snapshot,
            snapshot.at_head().start(runtime=False) as replica,
        ):
            assert replica.send(Request("GET", PASSING)).status == 200

        assert autodebugger("attach", server.url).returncode == 0
        assert autodebugger("probe", "add", "fees.fee", cwd=repo).returncode == 0
        send(server.url, Request("GET", PASSING))
        wait_for(lambda: any((repo / ".autodebugger/snapshots").glob("*.json*")))
        assert autodebugger("detach", cwd=repo).returncode == 0
        assert not_the_owners(repo) == []

        waiting = [*AUTODEBUGGER, "debug", server.url, "--catch", "--yes", "--model=none"]
        with subprocess.Popen(waiting, stderr=subprocess.PIPE, text=True) as debugger:
            assert any("Waiting" in line for line in debugger.stderr)
            assert not_the_owners(repo)
            debugger.kill()
        wait_for(lambda: not not_the_owners(repo), 20)
