"""Change probes 1,000 times under load across the usual servers, then hit probes a million times.

From the checkout: uv run python -m benchmarks.soak.probes
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from tests.support.churn import KINDS, churn, memory_growth, running
from tests.support.puppet import puppet

FLAT_BLOCKS = 2000
FLAT_KB = 2048


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=1000)
    parser.add_argument("--hits", type=int, default=1_000_000)
    options = parser.parse_args()
    each = 2 * math.ceil(options.changes / len(KINDS) / 2)
    tallies = []
    print(f"{'server':22}{'changes':>9}{'requests':>10}{'failures':>10}")
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder, running(Path(folder), kind) as service:
            tally = churn(*service, changes=each)
        tallies.append(tally)
        print(f"{kind:22}{tally.cycles:9}{tally.requests:10}{len(tally.failures):10}", flush=True)
    failures = [failure for tally in tallies for failure in tally.failures]
    changes, requests = sum(t.cycles for t in tallies), sum(t.requests for t in tallies)
    print(f"{'all':22}{changes:9}{requests:10}{len(failures):10}", *failures[:10], sep="\n")
    # Lifted, so that a probe that is hit without pause takes its snapshots to the end.
    limits = {"snapshots_per_second": 1e6, "probe_cpu_share": 1e6}
    with tempfile.TemporaryDirectory() as folder, puppet(Path(folder), limits=limits) as live:
        blocks, kilobytes = memory_growth(live, options.hits)
    print(f"After {options.hits:,} hits: {blocks:+} allocated blocks, {kilobytes:+} kB resident")
    return bool(failures) or blocks > FLAT_BLOCKS or kilobytes > FLAT_KB


if __name__ == "__main__":
    sys.exit(main())
