"""Nothing that goes wrong around a probe reaches the service, and every resource has a bound."""

import json
import os
import shutil
import sys

import pytest

from autodebugger.settings import Settings
from autodebugger.target.runtimes import runtimes
from tests.support.puppet import puppet
from tests.support.servers import wait_for

ECHO = "def echo(value):\n    return value\n"
FAST = {"sampling": {"snapshots_per_second": 1e6}}
UNLIMITED = {"snapshots_per_second": 1e6, "probe_cpu_share": 1e6}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and limits")


@pytest.fixture
def live(tmp_path):
    with puppet(tmp_path) as process:
        yield process


def problems(live):
    return " ".join(p for status in runtimes(live.workspace) for p in status.problems)


def test_a_broken_file_is_reported_harms_no_other_probe_and_can_be_mended(live):
    name = live.module(ECHO)
    broken = live.answer(live.drop(b'{"methodName": '))
    (live.workspace.probes / "folder.json").mkdir()
    good = live.probe(name, "echo")
    assert (broken.state, good.state) == ("error", "installed")
    assert "not valid JSON" in broken.detail
    (live.workspace.probes / f"{broken.id}.json").write_text('{"methodName": "echo"}')
    wait_for(lambda: live.status(broken).state == "installed")


@posix
@pytest.mark.parametrize("mode", [0o777, 0o770])
def test_a_folder_that_others_can_write_is_refused_and_its_probes_withdrawn(live, mode):
    probe = live.probe(live.module(ECHO), "echo")
    live.workspace.probes.chmod(mode)
    wait_for(lambda: "chmod go-w" in problems(live) and not live.statuses())
    live("m.echo(1)")
    assert live.snapshots(probe) == []
    live.workspace.probes.chmod(0o700)
    assert live.answer(probe.id).state == "installed"


@posix
def test_a_file_that_others_can_reach_and_write_is_refused(live):
    probe = live.probe(live.module(ECHO), "echo")
    live.workspace.probes.chmod(0o755)
    (live.workspace.probes / f"{probe.id}.json").chmod(0o666)
    wait_for(lambda: "Other users can write" in live.status(probe).detail)


@pytest.mark.skipif(
    getattr(os, "geteuid", lambda: 1)() != 0, reason="only root can give a folder away"
)
def test_another_users_folder_is_refused(live):
    live.probe(live.module(ECHO), "echo")
    os.chown(live.workspace.probes, 12345, 12345)
    wait_for(lambda: "belongs to another user" in problems(live))


def test_a_deleted_workspace_stays_deleted_until_the_debugger_makes_it_again(live):
    name = live.module(ECHO)
    live.run("before = m.echo.__code__")
    live.probe(name, "echo")
    live.workspace.root.rename(live.repo / "gone")
    wait_for(lambda: live("m.echo(running(m.echo) is before)"))
    assert not live.workspace.root.exists()
    live.workspace.create()
    assert live.probe(name, "echo").state == "installed"
    assert live.errors() == ""


@posix
def test_a_full_disk_costs_only_snapshots(live):
    probe = live.probe(live.module(ECHO), "echo")
    live.run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, -1))")
    assert live("len(m.echo(list(range(99))))") == 99
    wait_for(lambda: "cannot be written" in problems(live))
    assert (live.status(probe).drops, os.listdir(live.workspace.snapshots)) == (1, [])
    live("m.echo(1)")
    assert len(live.snapshots(probe)) == 1


def test_a_deleted_snapshot_folder_is_made_again(live):
    probe = live.probe(live.module(ECHO), "echo")
    live("m.echo(1)")
    assert len(live.snapshots(probe)) == 1
    shutil.rmtree(live.workspace.snapshots)
    live("m.echo(2)")
    assert len(live.snapshots(probe)) == 1


def test_a_fault_of_ours_switches_the_probe_off(live):
    probe = live.probe(live.module(ECHO), "echo")
    live.run(
        "from _autodebugger_runtime.values.serializer import Capturer; Capturer.variables = None"
    )
    assert live("m.echo(5)") == 5
    assert live.status(probe).state == "error"


def test_the_queue_is_bounded_and_drops_are_counted(tmp_path):
    with puppet(tmp_path, limits={**UNLIMITED, "queue_bytes": 5000}) as live:
        probe = live.probe(live.module(ECHO), [2], **FAST)
        live.run("from _autodebugger_runtime import agent")
        live.run("with agent._busy: [m.echo(n) for n in range(100)]")
        status = live.status(probe)
        assert 0 < status.snapshots < 15
        assert status.hits == status.snapshots + status.drops == 100


def test_all_probes_share_one_rate(tmp_path):
    with puppet(tmp_path, limits={"snapshots_per_second": 0.001}) as live:
        name = live.module(ECHO)
        probes = [live.probe(name, [2]), live.probe(name, [2])]
        live("m.echo(1)")
        assert sum(len(live.snapshots(probe)) for probe in probes) == 1


@pytest.mark.parametrize("limit", [{"folder_files": 20}, {"folder_bytes": 12_000}])
def test_the_oldest_snapshots_make_room_and_other_files_stay(tmp_path, limit):
    with puppet(tmp_path, limits={**UNLIMITED, **limit}) as live:
        (live.workspace.snapshots / "example.json").write_text("{}")
        probe = live.probe(live.module(ECHO), [2], **FAST)
        live("[m.echo(n) for n in range(100)]")
        kept = live.snapshots(probe)
        assert 10 <= len(kept) <= 25
        assert kept[-1]["captures"]["lines"]["2"]["arguments"]["value"]["value"] == "99"
        assert (live.workspace.snapshots / "example.json").exists()


def test_a_snapshot_of_a_huge_value_is_small_and_keeps_nothing_alive(live):
    fields = {"watch": "value", "capture": {"max_reference_depth": 20}}
    probe = live.probe(live.module(ECHO), "echo", **fields)
    live.run("""
        import weakref
        class Big(list): pass
        big = Big([[["x" * 300] * 100] * 100] * 100)
        m.echo(big)
        big = weakref.ref(big)
    """)
    [snapshot] = live.snapshots(probe)
    assert len(json.dumps(snapshot)) < 2**20
    assert live("big() is None")


@pytest.mark.slow
@pytest.mark.parametrize("costly", [FAST, {"when": "-1 in value[0]"}], ids=["capture", "condition"])
def test_a_probe_that_costs_too_much_switches_itself_off(tmp_path, costly):
    limits = {"snapshots_per_second": 1e6, "probe_cpu_share": 1e-4, "queue_bytes": 1e9}
    with puppet(tmp_path, limits=limits) as live:
        name = live.module(ECHO)
        live.run("before, value = m.echo.__code__, [list(range(5000))] * 10")
        probe = live.probe(name, [2], **costly)
        wait_for(
            lambda: live("all(m.echo(value) for _ in range(500)) and running(m.echo) is before")
        )
        assert live.status(probe).state == "disabled"
        assert "switched itself off" in live.status(probe).detail


def test_the_settings_extend_redaction(tmp_path):
    settings = Settings(redact_names=("value",), redact_patterns=(r"ACME-\d+",))
    with puppet(tmp_path, settings=settings) as live:
        probe = live.probe(
            live.module("def f(value, note):\n    return 1\n"), "f", template="{note}"
        )
        live("m.f('by name', 'see ACME-123')")
        text = json.dumps(live.snapshots(probe))
        assert "see [redacted]" in text
        assert "by name" not in text
        assert "ACME" not in text


def test_an_idle_runtime_loads_no_engine(live):
    loaded = live("list(__import__('sys').modules)")
    assert not {"ast", "threading", "typing", "_autodebugger_runtime.values.serializer"} & set(
        loaded
    )


def test_runaway_recursion_under_probes_is_still_only_a_recursion_error(live):
    name = live.module("def down(n):\n    return down(n + 1)\n")
    probes = [live.probe(name, "down", when="n > 900"), live.probe(name, [2], when="n > 900")]
    live.run("try: m.down(0)\nexcept RecursionError as error: caught = error.__context__ is None")
    assert live("caught")
    assert [live.status(probe).state for probe in probes] == ["installed"] * 2


@posix
def test_a_forked_child_counts_for_itself_and_repeats_no_snapshot_of_its_parent(live):
    probe = live.probe(live.module(ECHO), [2])
    live.run("""
        import os, time
        from _autodebugger_runtime import agent
        with agent._busy:
            m.echo("parent")
            child = os.fork()
            if child == 0:
                m.echo("child"), time.sleep(120), os._exit(0)
    """)
    child = live("child")
    try:
        wait_for(lambda: any(snapshot["pid"] == child for snapshot in live.snapshots(probe)))
        assert len(live.snapshots(probe)) == 2
        wait_for(lambda: [s.probes[0].hits for s in runtimes(live.workspace)] == [1, 1])
    finally:
        os.kill(child, 9)
