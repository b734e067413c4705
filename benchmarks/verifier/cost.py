"""What a verdict costs on the example service, against one plain start of that service.

    uv run python -m benchmarks.verifier.cost [--rounds N]

Processor time counts every process involved, and moves less than the clock on a busy machine.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import example
from tests.support.repos import make_session
from tests.support.servers import serve
from tests.support.verdicts import judge

Timings = dict[str, list[tuple[float, float]]]
PLAIN = "Plain start of the service"


@contextmanager
def timed(timings: Timings, step: str) -> Iterator[None]:
    clock, processor = time.perf_counter(), sum(os.times()[:4])
    yield
    timings[step].append((time.perf_counter() - clock, sum(os.times()[:4]) - processor))


def one_round(repo: Path, timings: Timings) -> None:
    with (
        serve(repo, example.SERVER, runtime=False) as live,
        make_session(repo, url=live.url, scenario=example.scenario()) as session,
    ):
        with timed(timings, PLAIN), serve(repo, example.SERVER, runtime=False):
            pass
        with timed(timings, "Copy"):
            session.replicas.keep_data()
        with timed(timings, "Reproduction"):
            session.replicas.reproduce()
        for step, patch, outcome in (
            ("First verdict, fixed", example.true_fix(repo), "fixed"),
            ("Later verdict, fixed", example.true_fix(repo), "fixed"),
            ("Later verdict, replay fails", example.true_fix(repo, "quote"), "rejected"),
        ):
            with timed(timings, step):
                verdict = judge(session, patch)
            if verdict.outcome != outcome:
                raise SystemExit(f"{step}: {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    timings: Timings = defaultdict(list)
    for _ in range(parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as folder:
            one_round(example.make_example(Path(folder, "rooms")), timings)
    medians = {
        step: [statistics.median(column) for column in zip(*rounds, strict=True)]
        for step, rounds in timings.items()
    }
    print("| Step | Seconds | Processor seconds | In plain starts |\n|---|---|---|---|")
    for step, (clock, processor) in medians.items():
        print(f"| {step} | {clock:.1f} | {processor:.1f} | {processor / medians[PLAIN][1]:.1f} |")
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
