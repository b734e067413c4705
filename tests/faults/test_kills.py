"""A debugger or a service that is killed, at the moments when there is the most to leave behind.

`benchmarks/faults/campaign.py` does the same at random moments.
"""

import os
import signal
import subprocess
import sys
import tempfile

import pytest

from autodebugger.problem.exchange import Request, Response
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.support.scratch import lock, scratch_folder, sweep
from autodebugger.target.attach import attach
from autodebugger.target.client import send
from autodebugger.target.discovery import find_service
from autodebugger.target.probe_files import ProbeRequest, add_probe, probe_files
from autodebugger.target.runtime_commands import record
from autodebugger.target.runtimes import runtimes
from autodebugger.tools.dispatch import dispatch
from tests.support.attaching import needs_ptrace
from tests.support.faults import open_session, stage
from tests.support.servers import wait_for
from tests.support.services import ask, make_shop, running

pytestmark = [pytest.mark.slow, needs_ptrace]

AT_WORK = """
import sys, time
from autodebugger.journal.facts import RunStarted
from autodebugger.target.runtime_commands import RuntimeCommand
from autodebugger.settings import Settings
from autodebugger.tools.probes import set_probe
from autodebugger.session.run import User
from autodebugger.session.runs import start_session
from autodebugger.settings.workspace import Path, Workspace

started = RunStarted(command="debug", repo=".", url=sys.argv[1])
user = User(yes=True, allowed=frozenset({"unconfined"}))
session = start_session(Workspace.of(Path()), Settings(), started, user)
set_probe(session, "total")
workers = session.live.need_runtime().workers
armed = RuntimeCommand.placed(session.run.workspace, workers, kind="record", files=None)
with session.replicas.snapshot().start(), armed:
    print("ready", flush=True)
    time.sleep(600)
"""


def at_work(scene):
    """A debugger with the runtime attached, a probe set, a recording armed and a replica up."""
    process = scene.start(["-c", AT_WORK, scene.url], stdout=subprocess.PIPE)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    kinds = {found.partition(":")[0] for found in scene.leftovers(patience=0)}
    assert len(kinds) == 5, kinds
    return process


def test_a_killed_debugger_leaves_nothing_in_the_service_or_on_the_machine():
    with stage() as scene:
        at_work(scene).kill()
        assert scene.leftovers() + scene.journal_faults() == []


def test_the_next_run_clears_up_when_everything_was_killed_at_once(monkeypatch):
    with stage() as scene:
        at_work(scene)
        everything = [*scene.strays(), scene.service]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in everything:
                scene.signal(process, number)
        scene.service.wait()
        assert probe_files(scene.workspace) and list(scene.temp.iterdir())
        wait_for(lambda: not scene.strays())
        scene.start_service()
        monkeypatch.setattr(tempfile, "tempdir", str(scene.temp))
        with open_session(scene) as session:
            assert not probe_files(scene.workspace)
            assert recorded(scene, session.live.need_runtime().workers)
        assert scene.leftovers() + scene.journal_faults() == []


def test_a_user_who_is_not_root_is_killed_in_a_commit_hook_and_the_repo_is_as_it_was():
    with stage(unprivileged=True) as scene:
        hook, sign = scene.repo / ".git/hooks/pre-commit", scene.folder / "in-the-hook"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\ntouch {sign}\nwhile [ -e {sign} ]; do sleep 0.05; done\n")
        hook.chmod(0o755)
        debugger = scene.debug("--commit", "--budget", "600")
        wait_for(lambda: sign.exists() or debugger.process.poll() is not None, 600)
        assert "autodebugger/" in scene.git("worktree", "list"), debugger.said()
        os.killpg(debugger.process.pid, signal.SIGKILL)
        assert debugger.complaints() + scene.leftovers(scratch=False) == []
        assert scene.git("branch") == "* main"
        assert scene.command("runs", "--format", "json").complaints() + scene.journal_faults() == []


def recorded(scene, workers):
    def marked(mark):
        return send(scene.url, Request("GET", "/total?1", (mark,)))

    return record(scene.workspace, workers, marked, list)[1]


def test_the_runtime_stays_until_the_last_of_two_debuggers_leaves():
    with stage() as scene:
        with open_session(scene) as second:
            with open_session(scene) as first:
                dispatch(first, "set_probe", {"target": "total"})
                probe = dispatch(second, "set_probe", {"target": "app.py:7"}).value
            assert list(probe_files(scene.workspace)) == [probe.id]
            assert recorded(scene, second.live.need_runtime().workers)
            assert dispatch(second, "get_snapshots", {"timeout": 60}).value.snapshots
        assert not runtimes(scene.workspace)
        assert scene.leftovers() == []


def test_a_master_and_its_workers_all_leave_also_one_that_was_forked_since(tmp_path):
    workspace = Workspace.of(make_shop(tmp_path)).create()
    with running(tmp_path, "gunicorn") as (server, service):
        with lock(workspace.control, shared=True):  # All that a kill lets go of.
            attach(service, workspace, Settings(), visiting=True)
            os.kill(service.pid, signal.SIGTTIN)
            wait_for(lambda: len(runtimes(workspace)) == 4)
        wait_for(lambda: not runtimes(workspace))
        assert ask(server.url)["restored"]


def test_what_a_person_attached_or_probed_outlasts_a_run():
    with stage() as scene:
        with open_session(scene) as session:
            session.live.need_runtime()
            attach(find_service(scene.url), scene.workspace, Settings())
            probe = add_probe(scene.workspace, ProbeRequest(target="total"))
        open_session(scene).close()
        assert [p.id for status in runtimes(scene.workspace) for p in status.probes] == [probe.id]


def test_a_service_that_dies_in_the_request_is_named_at_once():
    with stage() as scene, open_session(scene) as session:

        def fatal(mark):
            scene.service.kill()
            return Response(0, "the connection was closed")

        with pytest.raises(UnreachableError, match="ended before the request was recorded"):
            record(scene.workspace, session.live.need_runtime().workers, fatal, list)


def test_only_abandoned_scratch_folders_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    killed = (
        "import os; from autodebugger.support.scratch import scratch_folder\n"
        "with scratch_folder() as folder: (folder / 'a/b').mkdir(parents=True); "
        "(folder / 'a').chmod(0o500); os._exit(0)"
    )
    (other := tmp_path / "autodebugger-demo").mkdir()
    with scratch_folder() as in_use:
        subprocess.run([sys.executable, "-c", killed], env={"TMPDIR": str(tmp_path)}, check=True)
        assert len(list(tmp_path.iterdir())) == 3
        sweep()
        assert set(tmp_path.iterdir()) == {other, in_use}
    assert not in_use.exists()
