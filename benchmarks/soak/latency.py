"""How long after its file is dropped a probe is live, in an idle FastAPI and SQLAlchemy process.

From the checkout: uv run python -m benchmarks.soak.latency
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.puppet import puppet

PROCESSES = 5
PROBES = 10
MODULE = "".join(f"def f{n}(x):\n    y = x + {n}\n    return y\n\n" for n in range(100))
WATCH = """
    import fastapi, sqlalchemy.orm, time
    def changed(code):
        while m.f50.__code__ is code:
            time.sleep(0.002)
        return time.time()
"""


def main():
    first, later = [], []
    for _ in range(PROCESSES):
        with tempfile.TemporaryDirectory() as folder, puppet(Path(folder)) as live:
            live.module(MODULE)
            live.run(WATCH + "    original = m.f50.__code__")
            for number in range(PROBES):
                # At another point of the runtime's tick each time.
                time.sleep(0.3 + number * 0.005)
                dropped = time.time()
                live.drop({"methodName": "f50", "when": "x > 1"})
                (later if number else first).append((live("changed(original)") - dropped) * 1000)
                live.clear()
    for name, times in (("first probe", first), ("later probes", later)):
        print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


if __name__ == "__main__":
    main()
