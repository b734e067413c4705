import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pexpect
import psutil
import pytest

from autodebugger.cli.tool_daemon import Note, access_of, take_access
from autodebugger.jobs.external_agent import ExternalAgent
from autodebugger.journal.backends import open_store
from autodebugger.session.run import User
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from tests.support.command import command
from tests.support.repos import make_repo
from tests.support.servers import AUTODEBUGGER, serve, wait_for
from tests.support.till import FILES, PROBLEM, SERVER, SERVICE_ENV

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("till") / "a répo", FILES)
    with serve(repo, SERVER, env=SERVICE_ENV) as server:
        yield repo, server.url + PROBLEM["repro"]["path"]


@pytest.fixture
def repo(service):
    yield service[0]
    pid = daemon(service[0])
    Note.path(Workspace.of(service[0])).unlink(missing_ok=True)
    wait_for(lambda: has_ended(pid))


def daemon(repo):
    return Note.read(Workspace.of(repo)).pid


def has_ended(pid):
    try:
        return not pid or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def probes(repo):
    return list(Workspace.of(repo).probes.glob("*.json"))


def use(repo, name, **arguments):
    done = command("tool", name, "--args", json.dumps(arguments), cwd=repo)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_a_probe_set_in_one_call_is_read_in_the_next_and_goes_at_the_end(repo, service):
    use(repo, "set_problem", url=service[1])
    use(repo, "set_probe", target="discounted")
    use(repo, "send_request")
    snapshot, *_ = use(repo, "get_snapshots", timeout=60)["snapshots"]
    pid = daemon(repo)
    ended = json.loads(command("tool", "--end", cwd=repo).stdout)

    assert snapshot["captures"]["entry"]["arguments"]["cents"]["value"] == "999"
    assert not probes(repo)
    assert ended["live_requests"] == 1
    assert "Tool calls: 4" in Path(ended["transcript"]).read_text(encoding="utf-8")
    wait_for(lambda: has_ended(pid))
    assert command("tool", "--end", cwd=repo).returncode == 2


def test_the_run_outlives_its_daemon_and_a_probe_does_not(repo, service):
    use(repo, "set_problem", url=service[1])
    use(repo, "set_probe", target="discounted")
    assert "expir" in probes(repo)[0].read_text()
    os.kill(pid := daemon(repo), signal.SIGTERM)
    wait_for(lambda: has_ended(pid))

    assert not probes(repo)
    assert json.loads(use(repo, "send_request")["body"]) == {"cents": 849}


def test_reading_code_leaves_no_process_behind(repo, tmp_path):
    (arguments := tmp_path / "args.json").write_text('{"name":\r\n"discounted"}', encoding="utf-16")
    done = command("tool", "find_symbol", "--args", f"@{arguments}", "--repo", repo)

    assert "till/prices.py" in done.stdout
    assert not daemon(repo)


def test_a_new_live_request_needs_a_yes_at_the_terminal_or_its_flag(repo, service):
    use(repo, "set_problem", url=service[1])
    words = ["tool", "send_request", "--args", '{"path": "/reset", "method": "POST"}']

    assert command(*words, "--yes", cwd=repo).returncode == 2
    assert command(*words, "--allow", "new_request", cwd=repo).returncode == 0
    with pexpect.spawn(
        AUTODEBUGGER[0], [*AUTODEBUGGER[1:], *words], cwd=repo, timeout=120
    ) as shell:
        shell.expect(r"Send POST /reset .*\[y/N\]")
        shell.sendline("y")
        shell.expect('"status": 200')


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_call_whose_caller_has_gone_stops_and_the_run_goes_on(repo, service, stop):
    use(repo, "set_problem", url=service[1])
    use(repo, "set_probe", target="discounted")
    note = Note.read(workspace := Workspace.of(repo))
    words = ["tool", "get_snapshots", "--args", '{"timeout": 120}']

    def events():
        with closing(open_store(workspace, Settings())) as store:
            return [e for e in store.events(note.run) if e.payload.get("tool") == "get_snapshots"]

    with subprocess.Popen([*AUTODEBUGGER, *words], cwd=repo) as caller:
        try:
            wait_for(events)
        finally:
            caller.send_signal(stop)

    (result,) = wait_for(lambda: events()[1:])
    assert result.payload["error"]
    use(repo, "send_request")
    assert use(repo, "get_snapshots", timeout=60)["snapshots"]
    assert daemon(repo) == note.pid


def test_every_option_of_the_user_reaches_the_daemon(tmp_path):
    user = User(
        yes=True,
        allowed=frozenset({"copy_data", "write"}),
        replica_env=(("NAME", "caf\udce9"),),
        replica_allow=("db:5432",),
        via="script",
    )
    agent = ExternalAgent(Workspace.of(tmp_path), Settings(), "tool", "Shell")
    access = json.loads(json.dumps(access_of(Settings(), user)))

    assert take_access(agent, access, caller=None) == user


def test_a_wrong_call_gets_one_line_and_status_2(repo, service):
    use(repo, "set_problem", url=service[1])  # One daemon then takes all the calls.
    for words, line in [
        (["find_symbl"], "Try: find_symbol"),
        (["find_symbol", "--args", "{"], "--args"),
        (["find_symbol", "--args", "[]"], "not a JSON object"),
        (["find_symbol"], "It takes name"),
        (["find_symbol", "--end"], "--end takes no tool"),
    ]:
        done = command("tool", *words, cwd=repo)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert line in done.stderr


def test_with_no_name_the_tools_are_listed_with_their_schemas(tmp_path):
    listed = json.loads(command("tool", "--format", "json", cwd=tmp_path).stdout)["tools"]

    set_probe = next(tool for tool in listed if tool["name"] == "set_probe")
    assert set_probe["arguments"]["required"] == ["target"]
    assert json.loads(command("tool", "set_probe", "--describe").stdout) == set_probe


def test_each_call_reads_its_own_callers_sources_and_shows_its_progress(repo, service, tmp_path):
    use(repo, "set_problem", url=service[1])
    for name in ("first", "second"):
        log = tmp_path / f"{name}.log"
        log.write_text(f"2026-01-05 10:00:00 ERROR the {name} one\n", encoding="utf-8")
        env = {"AD_LOG_FILES": str(log)}
        done = command("tool", "get_recent_logs", cwd=repo, env=env)
        assert f"the {name} one" in done.stdout
    searched = command("tool", "record_request", "--args", '{"suspect": ["nobody"]}', cwd=repo)
    assert "The request ran nothing called nobody." in searched.stderr
