"""Replays for a fault that comes and goes, where one right answer may be luck."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from threading import Event

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.journal.facts import CheckResult
from autodebugger.journal.facts.changes import Repeated
from autodebugger.problem.exchange import Request, Scenario
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.observation import Observation, observe, observe_all
from autodebugger.replica.reproduction import Baseline, Start
from autodebugger.support.redaction import Redactor
from autodebugger.verify.outcome import CheckName
from autodebugger.verify.verifier import Judgement, Verifier

MAX_REPLAYS = 2000
_LEAST_REPLAYS = 30
_LUCK = 0.0001
"""How likely a patch that does nothing may be to pass every replay."""


def replays_needed(failed: Sequence[bool]) -> int:
    """How many right answers in a row show that a fault with this record is gone."""
    enough = math.ceil(math.log(_LUCK) / math.log(1 - sum(failed) / len(failed)))
    return min(MAX_REPLAYS, max(enough, len(failed), _LEAST_REPLAYS))


def answers_to(
    blueprint: TreeSnapshot, scenario: Scenario, times: int, patch: Patch | None = None
) -> Iterator[Observation]:
    """A fresh replica's answers to the failing request, sent again and again."""
    timeout = blueprint.settings.request_timeout
    with blueprint.start(patch, runtime=False) as replica:
        observe_all(replica, scenario.setup, timeout)
        for _ in range(times):
            yield (seen := observe(replica, scenario.repro, timeout))
            if not seen.response.status:
                return


def once_it_fails(start: Start, scenario: Scenario, repeated: Repeated) -> Start:
    """The start, with an answer that shows the symptom if repeating the request gives one."""
    answers = answers_to(start.blueprint, scenario, replays_needed(repeated.failed))
    wrong = (seen for seen in answers if not scenario.expect.met_by(seen.response))
    return replace(start, repro=next(wrong, start.repro))


class RepeatingVerifier(Verifier):
    """The replay rung is passed only by many right answers in a row."""

    def __init__(
        self, baseline: Baseline, scenario: Scenario, redactor: Redactor, repeated: Repeated
    ) -> None:
        super().__init__(baseline, scenario, redactor)
        self._repeated = repeated

    def judge(self, patch: Patch, neighbours: Sequence[Request] = ()) -> Judgement:
        once = super().judge(patch, neighbours)
        if CheckName.REPLAY.result_in(once.rungs) != "passed":
            return once
        rungs = (self._again(r, patch) if r.name == CheckName.REPLAY else r for r in once.rungs)
        return replace(once, rungs=tuple(rungs))

    def _again(self, first: CheckResult, patch: Patch) -> CheckResult:
        scenario, times = self._scenario, replays_needed(self._repeated.failed)
        for number, seen in enumerate(answers_to(self._blueprint, scenario, times, patch), 1):
            if missed := scenario.expect.missed_by(seen.response):
                return CheckName.REPLAY.failed(
                    f"With the patch the fault still comes: repeat {number} {missed}."
                )
        return CheckName.REPLAY.passed(f"{first.detail} It was right {times} times in a row.")

    def _regression(self, patch: Patch, abandoned: Event) -> tuple[CheckResult, FileChange | None]:
        if self._repeated.replayable:
            return super()._regression(patch, abandoned)
        return CheckName.REGRESSION_TEST.skipped(
            "A test of one request would pass by chance."
        ), None
