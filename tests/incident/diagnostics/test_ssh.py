import socket

import pytest

from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from tests.support.gate import Operator
from tests.support.repos import write_files
from tests.support.sshd import sshd


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("sshd")) as config:
        yield config


@pytest.fixture
def logs(tmp_path):
    return write_files(tmp_path / "logs", {"app one.log": "fine\nit's $(x); `y` > z\n"})


@pytest.fixture
def operator(tmp_path, config, logs):
    hosts = ["w*", "stranger", "locked", "gone"]
    return Operator(tmp_path, ssh_config=config, ssh_hosts=hosts, readable_paths=[str(logs)])


@pytest.mark.slow
def test_a_command_runs_on_the_host_by_the_users_configuration(operator, config, logs):
    command = f"""grep -F "it's $(x); `y` > z" '{logs}/app one.log'"""
    output = operator("run_ssh_command", host="web", command=command)

    assert (output["exit_status"], output["stdout"]) == (0, "it's $(x); `y` > z\n")
    assert f"on web, over SSH:\n\n    {output['command']}\n" in operator.questions[0]
    assert not (config.parent / "local-command-ran").exists()


@pytest.mark.slow
def test_a_link_on_the_host_is_followed_only_among_readable_files(tmp_path, config, logs):
    (tmp_path / "private").write_text("not for reading")
    (logs / "out.log").symlink_to(tmp_path / "private")
    (logs / "latest.log").symlink_to("app one.log")
    (place := tmp_path / "place").symlink_to(logs)
    operator = Operator(tmp_path, ssh_config=config, ssh_hosts=["web"], readable_paths=[str(place)])

    with pytest.raises(RefusedError, match=r"A link leads to .*private"):
        operator("run_ssh_command", host="web", command=f"cat {place}/no/such {place}/out.log")
    read = operator("run_ssh_command", host="web", command=f"grep -v /etc {place}/latest.log")

    assert read["stdout"].startswith("fine")


def test_quoted_shell_syntax_does_not_reach_the_hosts_shell(operator, logs):
    command = f"""ls '{logs}; touch {logs}/a' "{logs}/$(touch {logs}/b)" "/'; touch {logs}/c; '" """
    output = operator("run_ssh_command", host="web", command=command)

    assert output["exit_status"] == 2
    assert output["stderr"].count("touch") == 3
    assert [file.name for file in logs.iterdir()] == ["app one.log"]


@pytest.mark.parametrize(
    ("host", "command"),
    [
        ("web", "uptime; touch {new}"),
        ("web", "uptime > {new}"),
        ("web", "touch {new}"),
        ("web", "ss -D {new}"),
        ("web", "ls '/a\\' '/; touch {new}'"),
        ("-oProxyCommand=touch {new}", "uptime"),
        ("web -E {new}", "uptime"),
        ("web`touch {new}`", "uptime"),
        ("unlisted", "uptime"),
        ("who@web", "uptime"),
    ],
)
def test_a_write_in_the_command_or_the_host_is_refused(operator, logs, host, command):
    new = logs / "new"
    with pytest.raises(RefusedError):
        operator("run_ssh_command", host=host.format(new=new), command=command.format(new=new))
    assert operator.questions == []
    assert not new.exists()


@pytest.mark.parametrize(
    ("host", "why"),
    [("gone", "Connection refused"), ("stranger", "key is unknown"), ("locked", "ssh-agent")],
)
def test_a_host_that_cannot_be_reached_is_named_with_the_reason(operator, config, host, why):
    with pytest.raises(UnreachableError, match=f"SSH host {host}.*{why}"):
        operator("run_ssh_command", host=host, command="uptime")
    assert not (config.parent / "no_known_hosts").exists()


@pytest.mark.slow
def test_a_host_that_hangs_is_named(tmp_path, config):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        own = tmp_path / "config"
        own.write_text(f"Port {silent.getsockname()[1]}\n{config.read_text()}")
        operator = Operator(tmp_path, ssh_config=own, ssh_hosts=["web"], diagnostic_timeout=0.5)
        with pytest.raises(UnreachableError, match="SSH host web"):
            operator("run_ssh_command", host="web", command="uptime")


@pytest.mark.slow
def test_a_remediation_runs_on_its_host_and_is_checked_there(tmp_path, config, logs):
    action = {
        "risk": "low",
        "host": "web",
        "command": ["rm", f"{logs}/{{file}}"],
        "choices": {"file": "app one.log"},
        "check": {"command": ["test", "!", "-e", f"{logs}/{{file}}"]},
    }
    operator = Operator(tmp_path, ssh_config=config, remediations={"tidy": action})
    with pytest.raises(InputError):
        operator("execute_remediation", name="tidy", parameters={"file": "*"}, dry_run=False)
    done = operator("execute_remediation", name="tidy", dry_run=False)

    assert (done["outcome"], done["where"]) == ("resolved", "on web, over SSH")
    assert list(logs.iterdir()) == []
