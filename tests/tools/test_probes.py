import pytest

from autodebugger.settings import Settings
from autodebugger.support.errors import InputError
from autodebugger.target.snapshot_reader import wait_for_snapshots
from autodebugger.tools.dispatch import call
from autodebugger.tools.probes import get_snapshots, list_probes, remove_probe, set_probe
from tests.support.puppet import puppet
from tests.support.repos import make_repo, make_session

FILES = {"cart.py": "def total(prices):\n    for price in prices:\n        pass\n    return 0\n"}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with puppet(make_repo(tmp_path_factory.mktemp("cart"), FILES)) as process:
        process.run("import cart; code = cart.total.__code__")
        yield process


def test_each_snapshot_is_given_once_and_a_busy_probe_crowds_out_no_other(live):
    with make_session(live.repo) as session:
        loop, whole = (call(session, set_probe, target=t).value.id for t in ("cart.py:3", "total"))
        live("cart.total(range(5))")
        first = call(session, get_snapshots, timeout=60, limit=2).value
        assert [snapshot["probe"]["id"] for snapshot in first.snapshots] == [loop, whole]
        assert (first.left_out, first.why_none) == (4, {})
        rest = call(session, get_snapshots, timeout=0).value
        assert (len(rest.snapshots), list(rest.why_none)) == (4, [whole])
        assert "nothing new" in rest.why_none[whole]


def test_a_snapshot_that_is_taken_but_not_yet_written_is_given_too(live):
    with make_session(live.repo) as session:
        probe = call(session, set_probe, target="total").value.id
        live("cart.total([1])")
        assert wait_for_snapshots(live.workspace, [probe], 60)
        live("cart.total([2])")
        assert len(call(session, get_snapshots, timeout=60).value.snapshots) == 2


@pytest.mark.slow
def test_a_run_removes_its_own_probes_and_no_others(live):
    by_hand = live.probe("cart", [4])
    with make_session(live.repo) as session:
        first, second = (call(session, set_probe, target="total").value.id for _ in range(2))
        left = call(session, remove_probe, probe_id=first).value.probes
        assert {probe.id for probe in left} == {second, by_hand.id}
        with pytest.raises(InputError, match="This run has no probe"):
            call(session, remove_probe, probe_id=by_hand.id)
    assert [probe.id for probe in call(session, list_probes).value.probes] == [by_hand.id]
    live.clear()
    assert live("running(cart.total) is code")


def test_a_wrong_place_or_id_names_what_would_work(live):
    with make_session(live.repo) as session:
        with pytest.raises(InputError, match="line 4, in total"):
            call(session, set_probe, target="cart.py:40")
        with pytest.raises(InputError, match="Call set_probe first"):
            call(session, get_snapshots)
        probe = call(session, set_probe, target="cart.py:total").value
        with pytest.raises(InputError, match=f"There are: {probe.id}"):
            call(session, get_snapshots, probe_ids=["p0"], timeout=120)


def test_snapshot_files_keep_no_credential_that_the_run_knows(live):
    with make_session(live.repo) as session:
        session.run.redactor.learn({"Cookie": "sid=0a1b2c3d4e5f6a7b8c9d"})
        call(session, set_probe, target="total")
        live("cart.total(['0a1b2c3d4e5f6a7b8c9d', 'plain'])")
        call(session, get_snapshots, timeout=60)
    stored = "".join(path.read_text() for path in live.workspace.snapshots.iterdir())
    assert "plain" in stored
    assert "0a1b2c3d4e5f6a7b8c9d" not in stored


@pytest.mark.parametrize("name", ["probes_path", "snapshot_path"])
def test_a_folder_that_the_service_does_not_use_is_named_at_once(live, tmp_path, name):
    with (
        make_session(live.repo, Settings(**{name: tmp_path})) as session,
        pytest.raises(InputError, match=f"Give both the same AD_{name.upper()}"),
    ):
        call(session, set_probe, target="total")
