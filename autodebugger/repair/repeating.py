"""Judges a patch for a fault that comes and goes, where one right answer may be luck."""

import math
from collections.abc import Sequence
from dataclasses import replace

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import Rung
from autodebugger.redaction import Redactor
from autodebugger.repair.baseline import Baseline
from autodebugger.repair.replay import observe_all
from autodebugger.repair.rungs import Check
from autodebugger.repair.verifier import Judgement, Verifier
from autodebugger.service.exchange import Request, Scenario

MAX_REPLAYS = 1000
_LUCK = 0.0001
"""How likely a patch that does nothing may be to pass every replay."""


class RepeatingVerifier(Verifier):
    """The replay rung is passed only by many right answers in a row."""

    def __init__(
        self, baseline: Baseline, scenario: Scenario, redactor: Redactor, failed: Sequence[bool]
    ) -> None:
        super().__init__(baseline, scenario, redactor)
        enough = math.ceil(math.log(_LUCK) / math.log(1 - sum(failed) / len(failed)))
        self._times = min(MAX_REPLAYS, max(enough, len(failed)))

    def judge(self, patch: Patch, neighbours: Sequence[Request] = ()) -> Judgement:
        once = super().judge(patch, neighbours)
        if Check.REPLAY.result_in(once.rungs) != "passed":
            return once
        rungs = (self._again(r, patch) if r.name == Check.REPLAY else r for r in once.rungs)
        return replace(once, rungs=tuple(rungs))

    def _again(self, first: Rung, patch: Patch) -> Rung:
        scenario, timeout = self._scenario, self._baseline.timeout
        with self._blueprint.start(patch, runtime=False) as replica:
            observe_all(replica, scenario.setup, timeout)
            for number in range(1, self._times + 1):
                if missed := scenario.expect.missed_by(replica.send(scenario.repro, timeout)):
                    return Check.REPLAY.failed(
                        f"With the patch the fault still comes: repeat {number} {missed}."
                    )
        return Check.REPLAY.passed(f"{first.detail} So it did {self._times} times in a row.")
