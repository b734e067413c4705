"""Measures our probes beside ddtrace, debugpy and PySnooper. docs/performance.md has the method.

    uv run python -m benchmarks.probes.run [--python 3.11 --python 3.12] [--rounds 30]

Needs Linux and uv. The peers go into a scratch environment, and talk to loopback mocks only.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.probes.entrants import BARE, FALLBACK, LINE, OURS, Case, prepare, recorded, running
from benchmarks.probes.mocks import datadog_agent
from benchmarks.probes.tables import report

PACKAGES = ["ddtrace==4.16.1", "debugpy==1.8.23", "pysnooper==1.2.3", "flask", "gunicorn"]
CALLS = {
    Case(BARE, "idle"): 10_000,
    Case(OURS, "false"): 10_000,
    Case(OURS, "limited"): 10_000,
    Case(OURS, "snapshot"): 20,
    Case(FALLBACK, "false"): 300,
    Case("ddtrace", "false"): 200,
    Case("ddtrace", "limited"): 200,
    Case("ddtrace", "snapshot"): 20,
    Case("debugpy", "false"): 50,
    Case("debugpy", "snapshot"): 20,
    Case("PySnooper", "snapshot"): 20,
}
"""Calls in a turn. Turns take milliseconds, so a busy machine disturbs every tool alike."""
CASES = [*CALLS, Case(BARE, "again"), Case(OURS, "idle"), Case(OURS, "recording")]
LOADED = [
    Case(BARE, "idle"),
    *(Case(tool, scenario) for tool in (OURS, "ddtrace") for scenario in ("idle", "false")),
    Case("debugpy", "idle"),
]
TURNS = 10
REQUESTS = 20
UNPROBED_CALLS = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", action="append", help="a version or a path; may be repeated")
    parser.add_argument("--rounds", type=int, default=30, choices=range(1, 61), metavar="1..60")
    options = parser.parse_args()
    for request in options.python or ["3.11", "3.12"]:
        with tempfile.TemporaryDirectory() as scratch, datadog_agent() as datadog:
            scratch = Path(scratch).resolve()
            python, version = environment(request, scratch / "environment")
            samples = in_service(python, version, scratch, datadog, options.rounds)
            samples |= loading(python, version, scratch, datadog, min(options.rounds, 10))
        print(report(version, samples), flush=True)


def environment(request, folder):
    python = folder / "bin" / "python"
    try:
        subprocess.run(["uv", "venv", "-q", "--no-project", "-p", request, folder], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "-p", python, *PACKAGES], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot install the peers: {error}\nCheck uv, or name a Python with --python.")
    version = subprocess.check_output([python, "-c", "import sys; print(*sys.version_info[:3])"])
    return python, tuple(map(int, version.split()))


def in_service(python, version, scratch, datadog, rounds):
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        entrants = {
            case: stack.enter_context(running(case, python, version, scratch / str(n), datadog))
            for n, case in enumerate(CASES)
        }
        samples["values"] = same_values(entrants)

        def measure(name, cases, turn, turns=TURNS):
            print(f"{name}, {len(cases)} services", file=sys.stderr)
            order = random.Random(0)
            for number in range(rounds + 1):
                seconds = defaultdict(list)
                for _ in range(turns):
                    for case in order.sample(cases, len(cases)):
                        seconds[case].append(turn(entrants[case]))
                for case in cases:
                    entrants[case].settle()
                    if number:  # The first round warms up.
                        samples[name][case].append(fmean(seconds[case]))

        measure("probed", list(CALLS), lambda entrant: entrant.probed(CALLS[entrant.case]), 3)
        capturing = [case for case in CASES if case.scenario == "snapshot"]
        others = [case for case in CASES if case not in capturing]
        with recorded(entrants[Case(OURS, "recording")]):
            unprobed = [case for case in others if case.scenario != "limited"]
            measure("unprobed", unprobed, lambda entrant: entrant.unprobed(UNPROBED_CALLS))
            measure("load", others, lambda entrant: entrant.load(REQUESTS))
        # One long turn each, since it ends with a wait for the last snapshot.
        measure("heavy load", [CASES[0], *capturing], lambda entrant: entrant.load(100), 1)
        for entrant in entrants.values():
            entrant.check_counts()
        samples["asleep"] = asleep([entrants[Case(BARE, "idle")], entrants[Case(OURS, "idle")]])
    return samples


def same_values(entrants):
    """Check that our snapshot holds as many values as ddtrace's, and return the number."""
    ours, theirs = entrants[Case(OURS, "snapshot")], entrants[Case("ddtrace", "snapshot")]
    for entrant in (ours, theirs):
        entrant.probed(1)
        entrant.settle()
    snapshots = [
        json.loads(next(ours.workspace.snapshots.glob("*.json")).read_bytes())["snapshot"],
        json.loads(theirs.sample)[0]["debugger"]["snapshot"],
    ]
    points = [json.dumps(snapshot["captures"]["lines"][str(LINE)]) for snapshot in snapshots]
    assert not any("not for snapshots" in point for point in points), "a password was captured"
    counts = [point.count('"type"') for point in points]
    assert counts[0] == counts[1], counts
    return counts[0]


def asleep(entrants, seconds=5):
    """The share of a core that each service uses with no request to answer."""
    before = [entrant.cpu_seconds() for entrant in entrants]
    time.sleep(seconds)
    return {
        entrant.case: (entrant.cpu_seconds() - start) / seconds
        for entrant, start in zip(entrants, before, strict=True)
    }


def loading(python, version, scratch, datadog, rounds):
    print("loading", file=sys.stderr)
    folders = {case: scratch / f"loading-{n}" for n, case in enumerate(LOADED)}
    envs = {case: prepare(case, folder, version, datadog) for case, folder in folders.items()}
    samples = {"load time": defaultdict(list), "memory": defaultdict(list)}
    for number, case in product(range(rounds + 1), LOADED):
        output = subprocess.run(
            [python, "loading.py"], cwd=folders[case], env=envs[case], capture_output=True
        )
        assert output.returncode == 0, output.stderr.decode()
        if number:
            for series, figure in zip(samples.values(), output.stdout.split(), strict=True):
                series[case].append(float(figure))
    return samples


if __name__ == "__main__":
    main()
