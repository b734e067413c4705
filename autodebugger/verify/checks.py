"""Which checks a patch to a service meets, and those of them that only read the patch."""

import ast
import warnings
from dataclasses import replace
from functools import partial

from autodebugger.journal.facts import CheckResult
from autodebugger.journal.facts.changes import Repeated
from autodebugger.problem.exchange import Scenario
from autodebugger.replica.reproduction import Baseline
from autodebugger.support.redaction import Redactor
from autodebugger.verify.cheats import cheats
from autodebugger.verify.intermittent import replay_repeatedly
from autodebugger.verify.request_checks import other_requests, replay, replay_on_head
from autodebugger.verify.test_checks import Background, RegressionCheck, RepoTests
from autodebugger.verify.verdict import CheckName
from autodebugger.verify.verifier import Problem, Verification, VerifierCheck


def service_problem(
    baseline: Baseline,
    scenario: Scenario,
    redactor: Redactor,
    background: Background,
    repeated: Repeated | None = None,
) -> Problem:
    """`repeated` is what the live service did when the request was sent many times."""
    snapshot, on_head = baseline.snapshot, partial(replay_on_head, baseline, scenario)
    if not baseline.confirmed:
        problem = unreplayed_problem(scenario, CheckName.REPRODUCTION.failed(baseline.detail))
        return replace(problem, snapshot=snapshot, replay_on_head=on_head)
    regression, repeats = regression_check(baseline, scenario, redactor, background), []
    if repeated and repeated.intermittent:
        again = partial(replay_repeatedly, snapshot, repeated)
        repeats = [VerifierCheck(again, "The replay failed first.")]
        if not repeated.replayable:
            by_chance = "A test of one request would pass by chance."
            regression = known(CheckName.REGRESSION_TEST.skipped(by_chance))
    checks = [
        known(CheckName.REPRODUCTION.passed(baseline.detail)),
        VerifierCheck(no_cheating, "The patch cheats, so it was not run."),
        VerifierCheck(partial(replay, baseline), "The replay failed first."),
        VerifierCheck(RepoTests(snapshot, background), background=True),
        regression,
        VerifierCheck(partial(other_requests, baseline), "Another request failed first."),
        *repeats,
    ]
    return Problem(scenario, checks, snapshot, on_head)


def unreplayed_problem(scenario: Scenario, reproduction: CheckResult) -> Problem:
    """All that can be checked where no replica shows the symptom."""
    checks = [known(reproduction), VerifierCheck(no_cheating), VerifierCheck(parses)]
    return Problem(scenario, checks, if_unchecked="No replica shows the symptom.")


def regression_check(
    baseline: Baseline, scenario: Scenario, redactor: Redactor, background: Background
) -> VerifierCheck:
    if scenario.expect.met_by(baseline.repro):
        why = "No right answer was given, so there is nothing to assert."
        return known(CheckName.REGRESSION_TEST.skipped(why))
    check = RegressionCheck(baseline, scenario, redactor, background)
    return VerifierCheck(check, background=True, prepare=check.prepare)


def known(result: CheckResult) -> VerifierCheck:
    """A check whose result no patch affects."""
    return VerifierCheck(lambda _: result)


def no_cheating(verification: Verification) -> CheckResult:
    if found := cheats(verification.step, verification.problem.scenario):
        return CheckName.NO_CHEATING.failed("\n".join(found[:5]))
    return CheckName.NO_CHEATING.passed(
        "No swallowed exception, literal answer, test for this one input, or edit to tests."
    )


def parses(verification: Verification) -> CheckResult | None:
    for change in verification.step.changes:
        # A file that we could not parse before is for a newer Python than ours.
        is_ours = change.path.endswith(".py") and not _syntax_error(change.before)
        if is_ours and (error := _syntax_error(change.after)):
            return CheckName.REPLAY.failed(f"{change.path} does not parse: {error}.")
    return None


def _syntax_error(source: bytes | None) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source or b"")
    except (SyntaxError, ValueError, RecursionError) as error:
        return str(error)
    return ""
