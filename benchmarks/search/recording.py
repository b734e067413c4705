"""Time and memory to record on a replica, and rank, 100,000 executed lines, and a million.

Run from the top of the project: `uv run python -m benchmarks.search.recording`
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from autodebugger.problem.exchange import Request, Scenario
from autodebugger.settings import Settings
from autodebugger.tools.dispatch import call
from autodebugger.tools.recording import record_request
from tests.support.repos import make_repo, make_session
from tests.support.servers import serve

LINES_A_ROUND = 5
APP = """
    from flask import Flask

    app = Flask(__name__)

    def price(item):
        net = item % 97 + 1
        return net * 3

    @app.get("/total/<int:rounds>")
    def total(rounds):
        amount, seen = 0, {}
        for item in range(rounds):
            cost = price(item)
            amount += cost
            seen[item % 5] = cost
        return str(amount / seen.get("count"))
"""
SERVER = ["{python}", "-m", "flask", "--app", "app", "run", "--port", "{port}"]


def measure(lines: int) -> tuple[float, float, tuple[str, ...]]:
    """Seconds, the debugger's peak megabytes, and what was dropped."""
    scenario = Scenario(Request("GET", f"/total/{lines // LINES_A_ROUND}"))
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repo(Path(folder), {"app.py": APP})
        settings = Settings(request_timeout=300)
        with (
            serve(repo, SERVER) as live,
            make_session(repo, settings, url=live.url, scenario=scenario) as session,
        ):
            start = time.perf_counter()
            recorded = call(session, record_request, on="replica").value
            seconds = time.perf_counter() - start
    assert "seen.get" in recorded.suspects[0].source
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return seconds, own, recorded.dropped


def main() -> None:
    times = []
    for lines in (100_000, 1_000_000):
        with ProcessPoolExecutor(1) as fresh:
            seconds, own, dropped = fresh.submit(measure, lines).result()
        times.append(seconds)
        print(f"{lines:>9,} lines: {seconds:.1f} s, debugger {own:.0f} MB")
        print(f"           dropped: {'; '.join(dropped) or 'nothing'}")
    print(f"Ten times the lines take {times[1] / times[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
