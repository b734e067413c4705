import getpass
import json
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import get_args

import anyio
import pexpect
import pytest
from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client

from autodebugger.cli.tool_daemon import Note
from autodebugger.session.run import Permission, User
from autodebugger.settings import load_settings
from autodebugger.settings.diagnostics import TOOL_APPROVAL_REQUIRED
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.tools.audit import audit_path
from tests.support.command import command
from tests.support.gate import Operator, stand_ins
from tests.support.repos import make_repo
from tests.support.servers import AUTODEBUGGER, autodebugger

CALLS = {
    "run_local_command": {"command": "uptime"},
    "run_ssh_command": {"host": "web", "command": "uptime"},
    "run_kubectl": {"command": "get pods"},
    "run_db_explain": {"query": "SELECT 1"},
}
SOURCES = {"ssh_hosts": ["web"], "kube_context": "test", "databases": {"a": "sqlite:///a.db"}}


@pytest.fixture
def ran(tmp_path, monkeypatch):
    (tmp_path / "a.db").touch()
    return stand_ins(tmp_path, monkeypatch, "uptime", "ssh", "kubectl")


def never_asked(question):
    raise AssertionError(question)


@pytest.mark.parametrize("tool", TOOL_APPROVAL_REQUIRED)
@pytest.mark.parametrize(
    ("user", "why"),
    [
        (User(), "nobody to ask"),
        (User(confirm=lambda _: False), "did not approve"),
        (User(never_asked, yes=True, allowed=frozenset(get_args(Permission))), "--yes approves no"),
    ],
)
def test_a_risky_tool_does_not_run_without_a_yes(tmp_path, ran, tool, user, why):
    operator = Operator(tmp_path, **SOURCES)
    operator.run.user = user
    with pytest.raises(RefusedError, match=why):
        operator(tool, **CALLS[tool])

    (entry,) = operator.audit
    assert (entry["tool"], entry["outcome"], entry["approver"]) == (tool, "refused", None)
    assert ran() == []


@pytest.mark.parametrize("allowed", TOOL_APPROVAL_REQUIRED)
def test_settings_allow_a_tool_by_name_and_no_other(tmp_path, ran, allowed):
    operator = Operator(tmp_path, allowed_tools=[allowed], **SOURCES)
    operator.run.user = User()
    operator(allowed, **CALLS[allowed])
    for tool in CALLS.keys() - {allowed}:
        with pytest.raises(RefusedError, match=f"AD_ALLOWED_TOOLS={tool}"):
            operator(tool, **CALLS[tool])
    assert operator.audit[0]["approver"] == "the setting allowed_tools"


def test_the_audit_has_each_call_with_its_own_approver_and_result(tmp_path, ran):
    operator = Operator(tmp_path)
    operator.run.redactor.learn({"password": "quince-tree-19"})
    operator("run_local_command", command="uptime -p")
    operator("get_available_remediations", cause="quince-tree-19")
    with pytest.raises(InputError):
        operator("no_such_tool")
    approved, free, failed = operator.audit

    assert approved["approver"] == f"{getpass.getuser()} (terminal)"
    assert approved["approvals"][0]["question"] == operator.questions[0]
    assert (approved["arguments"], approved["outcome"]) == ({"command": "uptime -p"}, "ok")
    assert json.loads(approved["result"]) == operator.run.journal.value(approved["event"])
    assert (free["approver"], free["arguments"]) == (None, {"cause": "[redacted]"})
    assert (failed["outcome"], failed["result"][:16]) == ("failed", "There is no tool")
    assert stat.S_IMODE(audit_path(operator.run).stat().st_mode) == 0o600


def test_calls_side_by_side_are_asked_about_in_turn_and_audited_apart(tmp_path, ran):
    operator, asking = Operator(tmp_path), threading.Lock()

    def confirm(question):
        assert asking.acquire(blocking=False)
        operator.run.say("Time passes.")
        asking.release()
        return "uptime -p" in question

    operator.run.user = replace(operator.run.user, confirm=confirm)
    with ThreadPoolExecutor(4) as pool:
        for flag in ("-p", "-s") * 4:
            pool.submit(operator, "run_local_command", command=f"uptime {flag}")

    seen = [(e["arguments"]["command"], e["outcome"], len(e["approvals"])) for e in operator.audit]
    assert sorted(seen) == [("uptime -p", "ok", 1)] * 4 + [("uptime -s", "refused", 1)] * 4
    assert ran() == ["uptime -p"] * 4


def test_nothing_risky_runs_while_the_audit_cannot_be_written(tmp_path, ran):
    operator = Operator(tmp_path)
    audit_path(operator.run).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RefusedError, match=r"audit\.jsonl cannot be written"):
        operator("run_local_command", command="uptime")
    assert ran() == []
    assert not (tmp_path / "elsewhere").exists()


def test_a_repo_cannot_open_the_gate_but_the_user_can(tmp_path, monkeypatch):
    toml = """
        tool_approval_required = false
        allowed_tools = ["run_kubectl"]
        allowed_commands = ["sh run.sh"]
        readable_paths = ["/"]
        http_hosts = ["elsewhere.test"]
        remediations.mine = {command = "sh run.sh", risk = "low"}
    """
    monkeypatch.chdir(make_repo(tmp_path, {"autodebugger.toml": toml}))
    monkeypatch.delenv("TOOL_APPROVAL_REQUIRED", raising=False)
    assert load_settings(tmp_path).model_fields_set == set()

    monkeypatch.setenv("TOOL_APPROVAL_REQUIRED", "false")
    assert not load_settings(tmp_path).tool_approval_required
    monkeypatch.setenv("AD_ALLOWED_TOOLS", "run_kubectl, execute_remediation")
    with pytest.raises(InputError, match="'execute_remediation' is not one of"):
        load_settings(tmp_path)


@pytest.mark.slow
def test_a_person_at_a_terminal_sees_the_command_and_approves_it(tmp_path, ran):
    make_repo(tmp_path, {})
    words = ["tool", "run_local_command", "--args", '{"command": "uptime -ps"}']
    child = pexpect.spawn(
        AUTODEBUGGER[0], [*AUTODEBUGGER[1:], *words], cwd=tmp_path, encoding="utf-8", timeout=300
    )
    child.expect_exact("[y/N]")
    assert "    uptime -p -s\r\n" in child.before
    assert ran() == []
    child.sendline("y")
    child.expect(pexpect.EOF)

    assert (child.wait(), ran()) == (0, ["uptime -p -s"])


@pytest.mark.slow
def test_a_shell_call_does_not_inherit_what_an_earlier_one_was_allowed(tmp_path, ran):
    make_repo(tmp_path, {})
    uptime = ["tool", "run_local_command", "--args", '{"command": "uptime"}']
    allowing = {"AD_ALLOWED_TOOLS": "run_local_command"}
    first = autodebugger("tool", "get_available_remediations", cwd=tmp_path, env=allowing)
    try:
        assert first.returncode == 0, first.stderr
        assert Note.read(Workspace.of(tmp_path)).pid
        assert "nobody to ask" in command(*uptime, cwd=tmp_path).stderr
        assert command(*uptime, cwd=tmp_path, env=allowing).returncode == 0
    finally:
        Note.path(Workspace.of(tmp_path)).unlink()  # Which ends the keeper.
    assert ran() == ["uptime"]


@pytest.mark.slow
def test_an_mcp_client_meets_the_same_gate(tmp_path, ran):
    make_repo(tmp_path, {})
    answers = [False, True]

    async def ask_user(context, question):
        assert "    uptime\n" in question.message
        return types.ElicitResult(action="accept", content={"allow": answers.pop(0)})

    async def work():
        program, *words = [*AUTODEBUGGER, "mcp", "--all-tools"]
        server = StdioServerParameters(
            command=program, args=words, cwd=tmp_path, env=dict(os.environ)
        )
        async with (
            stdio_client(server) as streams,
            ClientSession(*streams, elicitation_callback=ask_user) as session,
        ):
            await session.initialize()
            return [
                await session.call_tool("run_local_command", {"command": "uptime"}) for _ in "ny"
            ]

    assert [result.isError for result in anyio.run(work)] == [True, False]
    assert ran() == ["uptime"]
    assert Operator(tmp_path).audit[1]["approver"] == f"{getpass.getuser()} (MCP client)"
