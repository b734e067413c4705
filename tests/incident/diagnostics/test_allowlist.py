import os
import shlex
import sys

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.incident.diagnostics.allowlist import PROGRAMS, reading_command
from autodebugger.incident.diagnostics.subprocesses import MAX_BYTES, run_program
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, RefusedError, UnreachableError
from tests.support.gate import Operator
from tests.support.outside import need_program
from tests.support.repos import write_files
from tests.support.servers import wait_for


@pytest.fixture
def logs(tmp_path):
    return write_files(tmp_path / "my logs", {"app.log": "one\nERROR a|b; café\nthree\n"})


@pytest.fixture
def operator(tmp_path, logs):
    return Operator(tmp_path, readable_paths=[str(logs)])


def guarded(command, **settings):
    """The guard alone, which runs nothing."""
    return shlex.join(reading_command(command, Settings(**settings), local=False))


def test_a_log_is_searched_with_shell_syntax_as_text(operator, logs):
    output = operator("run_local_command", command=f"grep -nF 'a|b;' '{logs}/app.log'")
    assert (output["exit_status"], output["stdout"]) == (0, "2:ERROR a|b; café\n")
    assert f"\n    {output['command']}\n" in operator.questions[0]


def test_a_command_that_fails_or_finds_nothing_is_a_result(operator, logs):
    nothing = operator("run_local_command", command=f"grep absent '{logs}/app.log'")
    missing = operator("run_local_command", command=f"tail -1 '{logs}/none.log'")
    assert (nothing["exit_status"], nothing["stdout"]) == (1, "")
    assert missing["exit_status"] == 1
    assert "none.log" in missing["stderr"]


def test_the_usual_looks_at_a_process_work_as_respelled(operator):
    need_program("ps")
    for command in ("ps -ef", "ps aux --sort=-%mem", f"ps -o pid,rss -p {os.getpid()}"):
        assert f"{os.getpid()} " in operator("run_local_command", command=command)["stdout"]


@pytest.mark.parametrize(
    "command",
    [
        "cat {log}; touch {new}",
        "cat {log} && touch {new}",
        "cat {log} | tee {new}",
        "cat {log} > {new}",
        "cat {log} 2>>{new}",
        "cat $(touch {new})",
        "cat `touch {new}`",
        "cat <(touch {new})",
        "cat {log}\ntouch {new}",
        "cat {log} & touch {new}",
        "touch {new}",
        "sh -c 'touch new'",
        "env touch {new}",
        "A=1 touch {new}",
        "sed -i s/one/two/ {log}",
        "sort -o {new} {log}",
        "find {log} -delete",
        "ss --diag={new}",
        "ss -tD {new}",
        "journalctl --cursor-file {new}",
        "journalctl -n --cursor-file={new}",
        "journalctl --cursor-f={new}",
        "./cat {log}",
    ],
)
def test_a_write_in_disguise_is_refused_before_anyone_is_asked(operator, logs, command):
    before = (logs / "app.log").read_bytes()
    names = {"log": shlex.quote(f"{logs}/app.log"), "new": shlex.quote(f"{logs}/new")}
    with pytest.raises(RefusedError):
        operator("run_local_command", command=command.format(**names))
    assert operator.questions == []
    assert [(file.name, file.read_bytes()) for file in logs.iterdir()] == [("app.log", before)]


@pytest.mark.parametrize(
    "command",
    [
        "systemctl restart scratch",
        "systemctl --no-pager stop scratch",
        "systemctl -t status stop scratch",
        "journalctl --vacuum-size=1",
        "journalctl -u scratch --rotate",
        "dmesg -TC",
        "date -s 12:00",
        "date 01011200",
        "hostname scratch",
        "ss -tK",
        "ip link set scratch0 down",
        "ip route show flush",
        "docker rm scratch",
        "docker top scratch e",
        "ps auxe",
        "ps -u axe",
        "ps -o environ",
        "tail -f /var/log/scratch",
        "grep -f /scratch/key /var/log/scratch",
        "grep -e x /scratch/key",
        "wc --files0-from=/scratch/key /var/log/scratch",
        "cat /var/log/../../scratch/key",
        "cat /var/logs/scratch",
        "cat /proc/self/environ",
        "cat scratch.log",
        "cat -",
    ],
)
def test_a_word_that_makes_a_reading_program_do_more_is_refused(command):
    with pytest.raises(RefusedError):
        guarded(command)


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("df -hT /", "df -h -T /"),
        ("tail -200 /var/log/syslog", "tail -n 200 /var/log/syslog"),
        (
            "journalctl -u shop -n50 --since '1 hour ago'",
            "journalctl -u shop -n 50 '--since=1 hour ago'",
        ),
        ("journalctl -S -1h", "journalctl -S -1h"),
        ("systemctl status shop@1 --no-pager", "systemctl --no-pager status shop@1"),
        ("ip addr show", "ip addr show"),
        ("docker logs --tail 20 shop", "docker logs --tail=20 shop"),
        ("cat /proc/12/limits", "cat /proc/12/limits"),
        ("ps -ef", "ps -A -f"),
    ],
)
def test_what_runs_is_rebuilt_from_what_was_checked(command, runs):
    assert guarded(command) == runs


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.sampled_from(sorted(PROGRAMS)),
    st.lists(
        st.sampled_from(["-n", "-s", "-u", "-p", "-a", "5", "x", "/x", "status", "--"]), max_size=3
    ),
    st.sampled_from(["-Z", "--write=x", "-aZ", "--out"]),
    st.integers(0, 3),
)
def test_an_unlisted_option_is_refused_wherever_it_stands(program, words, unlisted, place):
    words.insert(place, unlisted)
    with pytest.raises(InputError):
        guarded(shlex.join([program, *words]))


def test_a_link_does_not_lead_out_of_the_readable_folders(operator, logs, tmp_path):
    (tmp_path / "private").write_text("mine\n")
    (logs / "link.log").symlink_to(tmp_path / "private")
    with pytest.raises(RefusedError, match="readable_paths"):
        operator("run_local_command", command=f"cat '{logs}/link.log'")
    assert operator("run_local_command", command=f"grep -r mine '{logs}'")["stdout"] == ""


def test_the_users_own_commands_match_whole_and_a_star_is_one_plain_word():
    own = {"allowed_commands": ["redis-cli info *"]}
    assert guarded("redis-cli info memory", **own) == "redis-cli info memory"
    for command in ("redis-cli flushall", "redis-cli info --rdb", "redis-cli info a b"):
        with pytest.raises(RefusedError, match=r"redis-cli info \*"):
            guarded(command, **own)


@pytest.mark.parametrize(
    ("command", "named"),
    [("  ", "empty"), ("cat 'x", "quot"), ("tail -n", "needs a value"), ("df " * 2000, "longer")],
)
def test_a_malformed_command_is_named(command, named):
    with pytest.raises(InputError, match=named):
        guarded(command)


def test_a_program_that_is_not_installed_is_named_before_anyone_is_asked(tmp_path):
    operator = Operator(tmp_path, allowed_commands=["no-such-program"])
    with pytest.raises(UnreachableError, match="no-such-program is not installed"):
        operator("run_local_command", command="no-such-program")
    assert operator.questions == []


@pytest.mark.slow
def test_a_program_past_its_time_is_ended_with_its_children():
    output = run_program(["sh", "-c", "sleep 600 & echo $!; wait"], timeout=2)
    assert (output.timed_out, output.exit_status) == (True, None)

    def is_gone():
        try:
            return psutil.Process(int(output.stdout)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(is_gone)


@pytest.mark.slow
def test_endless_output_is_cut_and_our_keys_are_not_passed_on(monkeypatch):
    monkeypatch.setenv("AD_OPENAI_KEY", "k")
    script = "import os\nwhile True: print(os.environ.get('AD_OPENAI_KEY'))"
    output = run_program([sys.executable, "-S", "-c", script], timeout=300)
    assert (output.truncated, output.timed_out, len(output.stdout)) == (True, False, MAX_BYTES)
    assert output.stdout.startswith("None\n")
