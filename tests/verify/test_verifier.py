"""`verify` with checks that are passed in."""

from dataclasses import replace

import pytest

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.replica.instance import KilledError
from autodebugger.verify.checks import known
from autodebugger.verify.verdict import NEEDED, CheckName, Doubt, DoubtKind
from autodebugger.verify.verifier import Problem, VerifierCheck, verify

PATCH = Patch((FileChange("a.py", b"x = 1\n", b"x = 2\n"),))
SCENARIO = Scenario(Request("GET", "/"), Expectation(text="2"))
PASSING = [known(name.passed("Fine.")) for name in NEEDED]


def verdict_with(*checks, scenario=SCENARIO):
    return verify(PATCH, Problem(scenario, [*PASSING, *checks]))


def results(verdict):
    return "".join(check.result[0] for check in verdict.checks)


def test_a_check_that_was_left_out_is_skipped_and_never_passed():
    assert (verdict_with().outcome, results(verdict_with())) == ("fixed", "ppssps")


@pytest.mark.parametrize("missing", range(len(NEEDED)))
def test_no_patch_is_fixed_without_each_needed_check(missing):
    checks = [check for n, check in enumerate(PASSING) if n != missing]
    assert verify(PATCH, Problem(SCENARIO, checks)).outcome == "proposed"


def test_a_doubt_that_a_check_leaves_keeps_the_patch_proposed():
    doubt = Doubt(DoubtKind.DIVERGED, "It called something new.")
    verdict = verdict_with(VerifierCheck(lambda verification: verification.doubts.append(doubt)))
    assert (verdict.outcome, verdict.reason, verdict.doubts) == ("proposed", doubt.text, (doubt,))


def test_an_answer_that_the_user_has_not_confirmed_is_a_doubt():
    verdict = verdict_with(scenario=replace(SCENARIO, expect=Expectation(text="2", proposed=True)))
    assert verdict.outcome == "proposed" and "has not confirmed" in verdict.reason


def test_a_failure_in_the_background_rejects():
    failing = VerifierCheck(
        lambda _: CheckName.REPO_TESTS.failed("One broke.\nThus."), background=True
    )
    verdict = verdict_with(failing)
    assert (verdict.outcome, verdict.reason) == ("rejected", "One broke.")


def test_a_failure_skips_what_remains_and_abandons_the_background():
    seen = []
    failing = VerifierCheck(
        lambda v: seen.append(v) or CheckName.OTHER_REQUESTS.failed("No."), "Failed."
    )
    waiting = VerifierCheck(lambda v: v.abandoned.wait() and None, background=True)
    verdict = verdict_with(waiting, failing, known(CheckName.REGRESSION_TEST.passed("Fine.")))
    assert (results(verdict), verdict.checks[-1].detail) == ("ppfsps", "Failed.")
    assert seen[0].abandoned.is_set()


@pytest.mark.parametrize(("kills", "outcome"), [(1, "fixed"), (2, "rejected")])
def test_a_replica_that_is_killed_gets_one_more_try(kills, outcome):
    errors = [KilledError()] * kills

    def check(_):
        if errors:
            raise errors.pop()

    assert verdict_with(VerifierCheck(check)).outcome == outcome
