"""How much faster a candidate is tried on a fork of a warm replica than by restarting it.

Run from the top of the project: `uv run python -m benchmarks.search.trials`
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autodebugger.codebase.patch import Patch
from autodebugger.localize.experiments import runnable
from autodebugger.repair.context import TemplateContext
from autodebugger.repair.templates import candidates
from autodebugger.replica.trials import Trial
from tests.support import example
from tests.support.repos import make_session
from tests.support.servers import serve

FORKED, RESTARTED = 1000, 12


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        repo = example.make_example(Path(folder))
        with (
            serve(repo, example.SERVER, runtime=False) as live,
            make_session(repo, url=live.url, scenario=example.scenario("unbook")) as session,
        ):
            pool, localization = session.localizer.pool(), session.localizer.localization()
            places = [
                s.place
                for s in localization.suspects()
                if not localization.observed.ran_at_import(s.place)
            ]
            scenes = (
                TemplateContext(localization, found)
                for p in places
                if (found := localization.code.statement(p))
            )
            edits = [list(map(runnable, c.edits)) for s in scenes for c in candidates(s)][:FORKED]

            def restart(number: int) -> int:
                patch = Patch.of(pool.snapshot.tree, edits[number])
                with pool.snapshot.start(patch, runtime=False) as replica:
                    return replica.send(pool.scenario.repro).status

            start = time.perf_counter()
            forked = pool.run_all(Trial(pool.failing, each, pool.seconds) for each in edits)
            by_fork = len(edits) / (time.perf_counter() - start)
            start = time.perf_counter()
            with ThreadPoolExecutor(pool.workers) as threads:
                restarted = list(threads.map(restart, range(RESTARTED)))
            by_restart = RESTARTED / (time.perf_counter() - start)
    assert restarted == [outcome.answers[-1].status for outcome in forked[:RESTARTED]]
    print(
        f"On {pool.workers} cores: {by_fork:.0f} candidates a second by fork ({len(edits)} tried),"
    )
    print(f"{by_restart:.1f} by restart ({RESTARTED} tried): {by_fork / by_restart:.0f} times.")


if __name__ == "__main__":
    main()
