"""Probes under every ordinary framework and server."""

import os
import signal
import sys

import pytest

from autodebugger.target.client import send
from autodebugger.target.probe_files import ProbeRequest, add_probe, remove_probes
from autodebugger.target.snapshot_reader import SnapshotReader
from tests.support.churn import (
    KINDS,
    answering,
    ask_several,
    churn,
    holding,
    memory_growth,
    running,
)
from tests.support.puppet import puppet, values
from tests.support.servers import wait_for
from tests.support.services import ASK, TOTAL, ask
from tests.support.soak import LIGHT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="gunicorn and uvloop need POSIX")


def captured_by(server, workspace, probe, workers):
    """Send requests until each of `workers` has given a snapshot."""
    reader, found = SnapshotReader(workspace, [probe.id]), {}

    def all_have():
        ask_several(server)
        found.update((snapshot.data["pid"], snapshot.data) for snapshot in reader.new())
        return found.keys() >= workers

    wait_for(all_have)
    return [found[pid] for pid in workers]


def fork_a_worker(server, workspace, probe, workers):
    os.kill(server.process.pid, signal.SIGTTIN)
    return answering(server, 1, besides=workers)


def reload(server, workspace, probe, workers):
    shop, [old] = workspace.repo / "shop.py", workers
    edited = shop.read_text().replace("sum(prices)", "sum(prices) + 0")
    # A reloader may not have taken its first look yet, so the edit is repeated.
    wait_for(lambda: old not in holding(workspace, probe.id) or not shop.write_text(edited))
    wait_for(lambda: send(server.url, ASK).status == 200)
    return answering(server, 1, besides=workers)


NEW_WORKERS = {
    **dict.fromkeys(["gunicorn", "gunicorn-threads", "gunicorn-gevent"], fork_a_worker),
    **dict.fromkeys(["flask-reload", "uvicorn-reload"], reload),
}


# Plain Flask and uvicorn are what their reloaders run.
@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("flask", "uvicorn")])
def test_every_worker_takes_probes_and_their_changes_also_one_that_starts_later(tmp_path, kind):
    with running(tmp_path, kind) as (server, workspace, workers):
        tally = churn(server, workspace, workers, changes=8, pause=LIGHT)
        assert (tally.cycles, tally.failures) == (8, [])
        probe = add_probe(workspace, ProbeRequest(target="shop.total"))
        for snapshot in captured_by(server, workspace, probe, workers):
            assert values(snapshot["captures"]["return"]["locals"]) == {"@return": str(TOTAL)}
            assert snapshot["stack"][1]["function"] == "answer"
        remove_probes(workspace, [probe.id])
        assert ask(server.url)["restored"]
        if renew := NEW_WORKERS.get(kind):
            probe = add_probe(workspace, ProbeRequest(target="shop.total"))
            captured_by(server, workspace, probe, renew(server, workspace, probe, workers))
            remove_probes(workspace, [probe.id])
            assert not holding(workspace, probe.id)


def test_memory_is_flat_over_many_hits(tmp_path):
    with puppet(tmp_path, limits={"probe_cpu_share": 1e6}) as live:
        blocks, _ = memory_growth(live, hits=60_000)
    assert blocks < 2000
