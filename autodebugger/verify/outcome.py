"""The six rungs by name, and the outcome that they add up to."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from autodebugger.journal.facts import CheckResult
from autodebugger.problem.exchange import Expectation


class CheckName(StrEnum):
    """In the order that they are reported."""

    REPRODUCTION = "reproduction"
    REPLAY = "replay"
    OTHER_REQUESTS = "other requests"
    REPO_TESTS = "repo tests"
    NO_CHEATING = "no cheating"
    REGRESSION_TEST = "regression test"

    def passed(self, detail: str) -> CheckResult:
        return CheckResult(name=self.value, result="passed", detail=detail)

    def failed(self, detail: str) -> CheckResult:
        return CheckResult(name=self.value, result="failed", detail=detail)

    def skipped(self, detail: str) -> CheckResult:
        return CheckResult(name=self.value, result="skipped", detail=detail)

    def result_in(self, rungs: Sequence[CheckResult]) -> str:
        return next(rung.result for rung in rungs if rung.name == self)


def completed(rungs: Sequence[CheckResult], why_not_run: str) -> tuple[CheckResult, ...]:
    """All six in order; those that are missing were skipped."""
    found = {rung.name: rung for rung in rungs}
    return tuple(found.get(check) or check.skipped(why_not_run) for check in CheckName)


def outcome_of(
    rungs: Sequence[CheckResult], expect: Expectation, doubt: str
) -> tuple[Literal["fixed", "proposed", "rejected"], str]:
    """The outcome, and why it is not `fixed`."""
    # The first rung is about the replica, so its failure is no fault of the patch.
    for rung in rungs:
        if rung.result == "failed" and rung.name != CheckName.REPRODUCTION:
            return "rejected", rung.detail.partition("\n")[0]
    needed = (CheckName.REPRODUCTION, CheckName.REPLAY, CheckName.NO_CHEATING)
    if any(check.result_in(rungs) != "passed" for check in needed):
        return "proposed", "The patch could not be replayed, since no replica showed the symptom."
    if expect.proposed:
        return "proposed", "The right answer was only proposed, and the user has not confirmed it."
    if not expect.names_the_answer:
        return "proposed", "No right answer was given: pass --expect-json or --expect-text."
    return ("proposed", doubt) if doubt else ("fixed", "")
