"""What watching costs: 50 viewers against none, and a long run's page against a short one's.

    uv run python -m benchmarks.web.watching [--only viewers|page] [--rounds N]

Processor time moves less than the clock on a busy machine, so both are given.
"""

import argparse
import socket
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from autodebugger.journal.facts import Progress
from autodebugger.journal.log import Journal
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.settings.workspace import Workspace
from autodebugger.support.redaction import Redactor
from tests.support.repos import make_repo
from tests.support.servers import AUTODEBUGGER, serve
from tests.support.web import TOKEN, chromium, client, long_run

VIEWERS = 50
LENGTHS = (1_000, 10_000)
ARRIVALS = 60
SERVER = [*AUTODEBUGGER, "web", "--port", "{port}"]


def processor_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def watch(port, run_id):
    """Read a run's stream to its end. Returns how many events came."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(
            f"GET /api/runs/{run_id}/events HTTP/1.0\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {TOKEN}\r\n\r\n".encode()
        )
        return b"".join(iter(lambda: connection.recv(1 << 16), b"")).count(b"\nid: e")


def demo(server, viewers):
    """The run's seconds, its processor seconds, and the server's."""
    web = psutil.Process(server.process.pid)
    with client(server.url) as api, ThreadPoolExecutor(VIEWERS) as pool:
        before = sum(web.cpu_times()[:2])
        run_id = api.post("/runs", json={"demo": "unbook"}).json()["id"]
        counts = [pool.submit(watch, server.port, run_id) for _ in range(viewers)]
        while (state := api.get(f"/runs/{run_id}").json())["status"] == "running":
            time.sleep(0.5)
        assert state["outcome"] == "fixed", state
        assert all(count.result() == state["events"] for count in counts)
        figures = processor_seconds(web.children(recursive=True)), sum(web.cpu_times()[:2]) - before
        api.post(f"/runs/{run_id}/stop")
    return state["seconds"], *figures


def viewers(server, rounds):
    taken = {0: [], VIEWERS: []}
    for _ in range(rounds):
        for count in taken:
            taken[count].append(demo(server, count))
    none, many = (map(statistics.median, zip(*runs, strict=True)) for runs in taken.values())
    names = ("Run, by the clock", "Run, processor", "Server, processor")
    for name, alone, watched in zip(names, none, many, strict=True):
        print(f"{name:20} {alone:6.2f} s alone {watched:6.2f} s watched {watched / alone:5.2f}x")


def page(server, repo):
    with chromium() as browser:
        for length in LENGTHS:
            run_id, tab = long_run(repo, length), browser.new_page(reduced_motion="reduce")
            tools = tab.context.new_cdp_session(tab)
            tools.send("Performance.enable", {"timeDomain": "threadTicks"})

            def busy_ms(tools=tools):
                metrics = tools.send("Performance.getMetrics")["metrics"]
                return next(m["value"] for m in metrics if m["name"] == "TaskDuration") * 1000

            tab.goto(f"{server.url}/#token={TOKEN}")
            link = tab.wait_for_selector(f'a[href="#/runs/{run_id}"]')
            start = busy_ms()
            link.click()
            tab.wait_for_selector(f'[data-event="e{length}"]')
            opened = busy_ms()
            with closing(SqliteStore(Workspace.of(repo).journal)) as store:
                journal = Journal(store, run_id, Redactor())
                for _ in range(ARRIVALS):
                    last = journal.record(Progress(text="One more."), "Bench", ["e1"])
                    time.sleep(0.25)
            tab.wait_for_selector(f'[data-event="{last.id}"]')
            each = (busy_ms() - opened) / ARRIVALS
            print(
                f"{length:6,} events: {opened - start:5.0f} ms to open, {each:4.1f} ms for each "
                f"new event, {tab.locator('*').count():,} elements"
            )
            tab.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("viewers", "page"))
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repo(Path(folder, "repo"), {"shop.py": ""})
        env = {
            "AD_WEB_TOKEN": TOKEN,
            "AD_MODEL": "none",
            "TMPDIR": folder,
            "XDG_STATE_HOME": folder,
        }
        with serve(repo, SERVER, runtime=False, env=env) as server:
            if given.only != "page":
                viewers(server, given.rounds)
            if given.only != "viewers":
                page(server, repo)


if __name__ == "__main__":
    main()
