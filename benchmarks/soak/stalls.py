"""How long other requests wait during a whole `debug` run, and the memory that the service keeps.

    uv run python -m benchmarks.soak.stalls [SERVICE...]

One client asks for /ping 20 times a second. Its longest wait is set against the longest while the
failing request is sent with no debugger. The big heap takes 2 GB.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from tests.support.repos import make_repo
from tests.support.servers import autodebugger, serve

LONGEST_WAIT = 1.0
MOST_KEPT_MB = 30
BUDGET = 20

UVICORN = ["{python}", "-m", "uvicorn", "app:app", "--port", "{port}"]
FLASK = ["{python}", "-m", "flask", "--app", "app", "run", "--port", "{port}"]
HEAVY_REQUEST = """
    from fastapi import FastAPI

    app = FastAPI()
    ROWS = [{"id": i, "cents": i % 97} for i in range(1000)]

    @app.get("/ping")
    async def ping():
        return "pong"

    @app.get("/wrong")
    async def wrong():
        total = 0
        for _ in range(1000):
            for row in ROWS:
                cents = row["cents"]
                total += cents
        return {"count": total + 1}
"""
WITH_FLASK = """
    from flask import Flask

    app = Flask(__name__)

    @app.get("/ping")
    def ping():
        return "pong"
"""
BIG_REPO = """
    import huge

    @app.get("/wrong")
    def wrong():
        rows = [{"id": i, "text": "x" * 1000} for i in range(5000)]
        return {"rows": rows, "count": huge.f7(len(rows)) + 1}
"""
FUNCTION = """
    def f{0}(value):
        other = value * {0} + len(str(value))
        if other < 0:
            return other
        return value"""
BIG_HEAP = """
    import gc

    gc.disable()
    CATALOGUE = [[i] for i in range(12_000_000)]
    BLOB = b"x" * 500_000_000
    gc.collect()
    gc.enable()

    @app.get("/wrong")
    def wrong():
        size = len(CATALOGUE)
        return {"count": size - 1}
"""


class Case(NamedTuple):
    command: list[str]
    files: dict[str, str]
    right_count: int


CASES = {
    "heavy-request": Case(UVICORN, {"app.py": HEAVY_REQUEST}, 46_995_000),
    "big-repo": Case(
        FLASK,
        {
            "app.py": WITH_FLASK + BIG_REPO,
            "huge.py": "".join(map(FUNCTION.format, range(4000))),
            **{f"pkg/m{n}.py": f"def g{n}(x):\n    return x + {n}\n" for n in range(5000)},
        },
        5000,
    ),
    "big-heap": Case(FLASK, {"app.py": WITH_FLASK + BIG_HEAP}, 12_000_000),
}


def longest_wait(client: httpx.Client, work: Callable[[], object]) -> float:
    longest = 0.0
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not (longest and working.done()):
            began = time.perf_counter()
            client.get("/ping").raise_for_status()
            longest = max(longest, time.perf_counter() - began)
            time.sleep(0.05)
        working.result()
    return longest


def measure(name: str, repo: Path) -> bool:
    """Print one row, and return whether it meets the targets."""
    case = CASES[name]
    with (
        serve(make_repo(repo, case.files), case.command, runtime=False) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):

        def debug() -> None:
            done = autodebugger(
                *("debug", f"{server.url}/wrong", "--expect-text", f'"count":{case.right_count}'),
                *("--budget", BUDGET, "--model", "none", "--yes"),
                cwd=repo,
            )
            assert done.returncode in (0, 1), done.stdout + done.stderr

        process = psutil.Process(server.process.pid)
        alone = longest_wait(client, lambda: client.get("/wrong"))
        before, began = process.memory_info().rss, time.perf_counter()
        wait = longest_wait(client, debug)
        seconds, kept = time.perf_counter() - began, (process.memory_info().rss - before) / 2**20
    met = wait <= alone + LONGEST_WAIT and kept <= MOST_KEPT_MB
    print(
        f"| {name} | {alone:.2f} s | {wait:.2f} s | {kept:.0f} MB | {seconds:.0f} s "
        f"| {'met' if met else 'MISSED'} |",
        flush=True,
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="*", metavar="SERVICE", help=", ".join(CASES))
    names = parser.parse_args().services or list(CASES)
    if unknown := set(names) - CASES.keys():
        parser.error(f"there is no service {min(unknown)}")
    print(f"Targets: at most {LONGEST_WAIT:.0f} s more to wait, and {MOST_KEPT_MB} MB kept.\n")
    print("| Service | Longest wait, alone | With `debug` | Memory kept | The run | Targets |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = [measure(name, Path(folder) / name) for name in names]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
