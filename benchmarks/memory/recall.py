"""How many trials a recalled cause saves, and how many a misleading one costs.

Run from the top of the project: `uv run python -m benchmarks.memory.recall`
"""

import tempfile
from pathlib import Path

from autodebugger.investigation.memory.lessons import lesson_of
from autodebugger.journal.hypothesis_state import HypothesisState
from tests.support import couriers
from tests.support.repos import make_repo
from tests.support.servers import serve

LATER = {
    "The same mistake in another function": couriers.PALLET,
    "Another fault behind the same route": couriers.EXPRESS,
    "The same fault again": couriers.PARCEL,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repo(Path(folder), couriers.FILES)
        with serve(repo, couriers.SERVER) as live:
            first = couriers.debugged(repo, live.url, couriers.PARCEL)
            for name, problem in LATER.items():
                is_again = problem is couriers.PARCEL
                off = (
                    first if is_again else couriers.debugged(repo, live.url, problem, memory=False)
                )
                on = couriers.debugged(repo, live.url, problem)
                trials = [lesson_of(session.run.journal.events).trials for session in (off, on)]
                held = HypothesisState.of(on.run.journal.events).hypotheses.values()
                states = ", ".join(each.state for each in held if each.origin == "memory")
                print(f"{name}: {trials[0]} trials without memory, {trials[1]} with it ({states}).")


if __name__ == "__main__":
    main()
