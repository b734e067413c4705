"""Processor time and peak memory at the usual size and at ten times it, along four axes.

    uv run python -m benchmarks.growth.run [AXIS...] [--scale N]

Each figure is one real command in a new process, with the replicas and tests that it starts.
Memory is that of its largest process. A `debug` counts only if it ends in `fixed`. The exit status
is 1 if anything grows faster than the job.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts from its parent's, so nothing of the product is imported here.
from benchmarks.growth.shop import COMMAND, make_shop, repeat_run
from tests.support.servers import AUTODEBUGGER, serve

TIMES = 10
SMALL = {"modules": 0, "rows": 1, "lines": 20}
AXES = {
    "repo": ("modules", 300),
    "response": ("rows", 1_000),
    "recording": ("lines", 10_000),
    "runs": ("runs", 100),
}
"""What each axis counts, and its usual number. A module has 126 lines, and a row 90 bytes."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    answer: dict


def measure(repo: Path, *arguments: str) -> Cost:
    argv = [*AUTODEBUGGER, *arguments, "--repo", str(repo), "--format", "json"]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as progress:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=progress)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        progress.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(arguments)} failed:\n{progress.read().decode()[-4000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, json.load(output))


def costs(repo: Path, unit: str, size: int) -> Iterator[tuple[str, Cost]]:
    path = make_shop(repo, **{**SMALL, unit: size} if unit in SMALL else SMALL)
    with serve(repo, COMMAND) as service:
        right = f"--expect-json=@{repo.with_name('right.json')}"
        debug = ("debug", service.url + path, right, "--model=none", "--yes")
        if unit == "runs":
            repeat_run(repo, measure(repo, *debug).answer["run"], size - 1)
            yield "runs", measure(repo, "runs")
            yield "show last", measure(repo, "show", "last")
        yield "debug", measure(repo, *debug)
    if unit == "modules":
        yield "tool find_usages", measure(repo, "tool", "find_usages", '--args={"name": "basket"}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=f"Some of {', '.join(AXES)}.")
    parser.add_argument("--scale", type=float, default=1, help="Multiply the usual sizes.")
    options = parser.parse_args()
    if unknown := set(options.axes) - AXES.keys():
        parser.error(f"there is no axis {min(unknown)}")

    print("| Axis | Sizes | Command | Processor time | Ratio | Peak memory | Ratio |")
    print("|---|---|---|--:|--:|--:|--:|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        for axis in options.axes or AXES:
            unit, size = AXES[axis][0], round(AXES[axis][1] * options.scale)
            usual, large = (
                dict(costs(Path(folder, f"{axis}-{n}", "shop"), unit, n))
                for n in (size, size * TIMES)
            )
            for command, one in usual.items():
                ten = large[command]
                time, memory = ten.seconds / one.seconds, ten.megabytes / one.megabytes
                worst = max(worst, time, memory)
                print(
                    f"| {axis} | {size:,} and {size * TIMES:,} {unit} | `{command}` "
                    f"| {one.seconds:.1f} s, {ten.seconds:.1f} s | {time:.1f} "
                    f"| {one.megabytes:.0f} MB, {ten.megabytes:.0f} MB | {memory:.1f} |",
                    flush=True,
                )
    sys.exit(worst > TIMES)


if __name__ == "__main__":
    main()
