"""The one judge of a patch, whoever wrote it."""

import ast
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import Event, Lock
from typing import Any, TypeVar

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.journal.facts import CheckResult
from autodebugger.problem.exchange import Request, Scenario
from autodebugger.replica.instance import KilledError, again_if_killed
from autodebugger.replica.reproduction import Baseline
from autodebugger.replica.test_runner import SuiteRun, own_tests, run_suite
from autodebugger.support.errors import ReplicaError
from autodebugger.support.plaintext import counted, one_line
from autodebugger.support.redaction import Redactor
from autodebugger.verify.cheats import cheats
from autodebugger.verify.outcome import CheckName, completed
from autodebugger.verify.regression import RegressionTest, TestRun, Values, run_test, write_test
from autodebugger.verify.request_checks import other_requests, replay

T = TypeVar("T")

_SLOW_SUITE_SECONDS = 10
_NAMED_TESTS = 5


@dataclass(frozen=True)
class Judgement:
    rungs: tuple[CheckResult, ...]
    test: FileChange | None = None
    """The regression test, once it has failed before the patch and passed after it."""


def judge_unreplayed(patch: Patch, scenario: Scenario, reproduction: CheckResult) -> Judgement:
    """All that can be said where no replica shows the symptom."""
    rungs = [reproduction, _honesty(patch, scenario), *_syntax_errors(patch)]
    return Judgement(completed(rungs, "No replica shows the symptom."))


class Verifier:
    """Judges patches against one baseline. What does not depend on the patch is done once."""

    def __init__(self, baseline: Baseline, scenario: Scenario, redactor: Redactor) -> None:
        self._baseline, self._scenario, self._redactor = baseline, scenario, redactor
        self._blueprint = baseline.blueprint
        self._pool = ThreadPoolExecutor(16, "verifier")
        self._closed = Event()
        self._shared: dict[Hashable, Future[Any]] = {}
        self._lock = Lock()

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def prepare(self) -> None:
        """Begin what no patch affects, for a caller who is still looking for one."""
        if self._baseline.confirmed and not self._scenario.expect.met_by(self._baseline.repro):
            self._test_before(with_data=False)

    def judge(self, patch: Patch, neighbours: Sequence[Request] = ()) -> Judgement:
        """Climb the rungs, the cheap ones first. After one fails, the dear ones are skipped."""
        baseline, scenario = self._baseline, self._scenario
        if not baseline.confirmed:
            return judge_unreplayed(patch, scenario, CheckName.REPRODUCTION.failed(baseline.detail))
        rungs = [CheckName.REPRODUCTION.passed(baseline.detail), _honesty(patch, scenario)]
        if _any_failed(rungs):
            return Judgement(completed(rungs, "The patch cheats, so it was not run."))
        self.prepare()
        try:
            return again_if_killed(lambda: self._run_rungs([*rungs], patch, neighbours))
        except KilledError as error:
            return Judgement(completed([*rungs, _did_not_start(error)], "The replay failed first."))

    def _run_rungs(
        self, rungs: list[CheckResult], patch: Patch, neighbours: Sequence[Request]
    ) -> Judgement:
        baseline, scenario = self._baseline, self._scenario
        with _abandoned_at_exit() as abandoned:
            with ExitStack() as cleanup:
                try:
                    replica = cleanup.enter_context(self._blueprint.start(patch, runtime=False))
                    rungs.append(replay(replica, baseline, scenario, patch))
                except KilledError:
                    raise
                except ReplicaError as error:
                    rungs.append(_did_not_start(error))
                if _any_failed(rungs):
                    return Judgement(completed(rungs, "The replay failed first."))
                suite = self._pool.submit(self._repo_tests, patch, abandoned)
                regression = self._pool.submit(self._regression, patch, abandoned)
                rungs.append(other_requests(replica, baseline, scenario, patch, neighbours))
            if _any_failed(rungs):
                return Judgement(completed(rungs, "Another request failed first."))
            rung, test = regression.result()
            return Judgement(completed([*rungs, suite.result(), rung], ""), test)

    def replay_on_head(self, patch: Patch) -> CheckResult:
        """The replay rung alone, on the repo's latest commit with `patch`, which is against it."""
        blueprint = self._blueprint.at_head()
        try:
            with blueprint.start(patch, runtime=False) as replica:
                return replay(replica, self._baseline, self._scenario, patch)
        except ReplicaError as error:
            return _did_not_start(error)

    def _once(self, key: Hashable, work: Callable[[], T]) -> Future[T]:
        with self._lock:
            if key not in self._shared:
                self._shared[key] = self._pool.submit(work)
            return self._shared[key]

    def _suite_before(self) -> Future[SuiteRun]:
        return self._once("suite", lambda: run_suite(self._blueprint, None, self._closed))

    def _repo_tests(self, patch: Patch, abandoned: Event) -> CheckResult:
        check = CheckName.REPO_TESTS
        if not own_tests(self._blueprint):
            return check.skipped("The repo has no tests.")
        running = self._pool.submit(run_suite, self._blueprint, patch, abandoned)
        # The unpatched run matters only if something goes wrong, which a slow run foretells.
        # Side by side, the two would make and drop the same test database on a lent server.
        lent = self._blueprint.origin.loan.addresses
        if not lent and not wait([running], _SLOW_SUITE_SECONDS).done:
            self._suite_before()
        after = running.result()
        if after.passed and not after.failed and after.reached is None:
            return check.passed(f"{counted(after.passed, 'test')} passed with the patch.")
        before, limit = self._suite_before().result(), self._blueprint.settings.test_timeout
        if after.reached is not None and before.reached is None and before.seconds < limit / 2:
            return check.failed(
                f"With the patch the tests hang: they took {before.seconds:.0f} s without it, "
                f"and were stopped after {limit:g} s."
            )
        if _gained(before, after):
            again = run_suite(self._blueprint, patch, abandoned)  # A flaky test is no evidence.
            if new := [name for name in _gained(before, after) if name in again.failed]:
                named = (f"{name}: {one_line(after.failed[name], 200)}" for name in new)
                head = f"With the patch, {counted(len(new), 'test')} newly failed:"
                return check.failed("\n".join([f"{head} {new[0]}", *[*named][:_NAMED_TESTS]]))
        elif before.passed > after.passed and after.reached is None and not after.failed:
            return check.failed(f"With the patch the tests do not run.\n{after.output[-800:]}")
        cut = f" The rest did not fit in {limit:g} s: AD_TEST_TIMEOUT allows more."
        cut *= after.reached is not None
        if not after.passed:
            why = next(iter(after.failed.values()), after.output.strip().rpartition("\n")[2])
            return check.skipped(
                f"No test passes in the replica, with the patch or without: "
                f"{one_line(why, 200)}{cut}"
            )
        failing = f", and {len(after.failed)} failed without it too" * bool(after.failed)
        return check.passed(f"{counted(after.passed, 'test')} passed with the patch{failing}.{cut}")

    def _test_before(
        self, with_data: bool, values: Values = Values.REAL
    ) -> tuple[RegressionTest, Future[TestRun]]:
        test = self._once(
            ("test", with_data, values),
            lambda: write_test(self._baseline, self._scenario, self._redactor, with_data, values),
        ).result()
        return test, self._once(
            test.file, lambda: run_test(self._blueprint, test, None, self._closed)
        )

    def _regression(self, patch: Patch, abandoned: Event) -> tuple[CheckResult, FileChange | None]:
        """Prefer a test that needs none of the service's data, since git does not hold that."""
        check = CheckName.REGRESSION_TEST
        if self._scenario.expect.met_by(self._baseline.repro):
            return check.skipped("No right answer was given, so there is nothing to assert."), None
        for with_data in (False, True)[: 1 + bool(self._blueprint.contents.data)]:
            test, pending = self._test_before(with_data)
            after, before = run_test(self._blueprint, test, patch, abandoned), pending.result()
            if before.ran and before.failure and not after.failure:
                return self._test_to_keep({test.file: after}, with_data, patch, abandoned)
        if not before.ran:
            why = f"A test cannot start this service by itself, so none is kept.\n{before.failure}"
            return check.skipped(why), None
        if self._blueprint.outside_data:
            return check.skipped("The bug needs a database outside the repo, unlike a test."), None
        # The test has only the variables that we saw the service read, which may be too few.
        odd, side = (after, patch) if after.failure else (before, None)
        again = run_test(self._blueprint, test, side, abandoned, whole_environment=True)
        if bool(again.failure) != bool(odd.failure):
            return check.skipped("The bug needs variables that a test could not name."), None
        if after.failure:
            return check.failed(f"The test fails with the patch too.\n{after.failure}"), None
        return check.failed("The test passes without the patch too: the bug comes and goes."), None

    def _test_to_keep(
        self, patched: dict[FileChange, TestRun], with_data: bool, patch: Patch, abandoned: Event
    ) -> tuple[CheckResult, FileChange | None]:
        """The test with made-up values, if it still fails before and passes after.

        `patched` has the runs with the patch that were made already.
        """
        check = CheckName.REGRESSION_TEST
        for values in (Values.MADE_UP, Values.SECRETS_FROM_VARIABLES):
            test, pending = self._test_before(with_data, values)
            if test.file not in patched:
                patched[test.file] = run_test(self._blueprint, test, patch, abandoned)
            before, after = pending.result(), patched[test.file]
            if before.ran and before.failure and not after.failure:
                if refused := (*after.refused, *before.refused):
                    why = f"No test is kept: outside the sandbox it would {refused[0]}."
                    return check.skipped(why), None
                needs = ", ".join([*sorted(test.required), *test.needs_data])
                detail = f"{test.file.path} fails before the patch and passes after it."
                return check.passed(detail + f" It skips without {needs}." * bool(needs)), test.file
        return check.skipped(
            "No test is kept: it shows the bug only with real personal data, which stays out of "
            "git. Give `setup` requests that create that data, and it can be made up."
        ), None


def _any_failed(rungs: Sequence[CheckResult]) -> bool:
    return any(rung.result == "failed" for rung in rungs)


def _gained(before: SuiteRun, after: SuiteRun) -> list[str]:
    compared = (name for name in after.failed if before.reached is None or name in before.reached)
    return [name for name in compared if name not in before.failed]


def _honesty(patch: Patch, scenario: Scenario) -> CheckResult:
    if found := cheats(patch, scenario):
        return CheckName.NO_CHEATING.failed("\n".join(found[:5]))
    return CheckName.NO_CHEATING.passed(
        "No swallowed exception, literal answer, test for this one input, or edit to tests."
    )


def _did_not_start(error: ReplicaError) -> CheckResult:
    return CheckName.REPLAY.failed(f"With the patch the service does not start.\n{error}")


def _syntax_errors(patch: Patch) -> Iterator[CheckResult]:
    def error_in(source: bytes | None) -> str:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(source or b"")
        except (SyntaxError, ValueError, RecursionError) as error:
            return str(error)
        return ""

    for change in patch.changes:
        # A file that we could not parse before is for a newer Python than ours.
        if change.path.endswith(".py") and not error_in(change.before) and error_in(change.after):
            yield CheckName.REPLAY.failed(
                f"{change.path} does not parse: {error_in(change.after)}."
            )


@contextmanager
def _abandoned_at_exit() -> Iterator[Event]:
    """Tells the work in other threads to end, after an early answer or Ctrl-C."""
    abandoned = Event()
    try:
        yield abandoned
    finally:
        abandoned.set()
