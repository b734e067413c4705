"""The checks that run tests: the repo's own, and the one that is written for the bug."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event, Lock
from typing import Any, TypeVar

from autodebugger.codebase.patch import FileChange
from autodebugger.journal.facts import CheckResult
from autodebugger.problem.exchange import Scenario
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.reproduction import Baseline
from autodebugger.replica.test_reports import CommandRun
from autodebugger.replica.test_runner import own_tests, run_suite
from autodebugger.support.plaintext import counted, one_line
from autodebugger.support.redaction import Redactor
from autodebugger.verify.regression import RegressionTest, TestRun, Values, run_test, write_test
from autodebugger.verify.verdict import CheckName
from autodebugger.verify.verifier import Verification

T = TypeVar("T")

_SLOW_SUITE_SECONDS = 10
_NAMED_TESTS = 5


class Background:
    """Work that outlasts one patch, such as running the tests without any."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(16, "verifier")
        self.closed = Event()
        self._begun: dict[Hashable, Future[Any]] = {}
        self._lock = Lock()

    def once(self, key: Hashable, work: Callable[[], T]) -> Future[T]:
        with self._lock:
            if key not in self._begun:
                self._begun[key] = self.pool.submit(work)
            return self._begun[key]

    def close(self) -> None:
        self.closed.set()
        self.pool.shutdown(wait=False, cancel_futures=True)


class RepoTests:
    """The repo's own tests gain no failure."""

    def __init__(self, snapshot: TreeSnapshot, background: Background) -> None:
        self._snapshot, self._background = snapshot, background

    def __call__(self, verification: Verification) -> CheckResult:
        check, snapshot = CheckName.REPO_TESTS, self._snapshot
        patch, abandoned = verification.patch, verification.abandoned
        if not own_tests(snapshot):
            return check.skipped("The repo has no tests.")
        running = self._background.pool.submit(run_suite, snapshot, patch, abandoned)
        # The unpatched run matters only if something goes wrong, which a slow run foretells.
        # Side by side, the two would make and drop the same test database on an allowed server.
        allowed = snapshot.origin.allowance.addresses
        if not allowed and not wait([running], _SLOW_SUITE_SECONDS).done:
            self._before()
        after = running.result()
        failed, passed = (
            after.failed_tests,
            f"{counted(after.passes, 'test')} passed with the patch",
        )
        if after.passes and not failed and not after.cut_short:
            return check.passed(f"{passed}.")
        before, limit = self._before().result(), snapshot.settings.test_timeout
        if after.cut_short and not before.cut_short and before.seconds < limit / 2:
            return check.failed(
                f"With the patch the tests hang: they took {before.seconds:.0f} s without it, "
                f"and were stopped after {limit:g} s."
            )
        if gained := _gained(before, after):
            again = run_suite(snapshot, patch, abandoned).failed_tests  # Flaky is no evidence.
            if new := [name for name in gained if name in again]:
                named = [f"{name}: {one_line(failed[name], 200)}" for name in new[:_NAMED_TESTS]]
                head = f"With the patch, {counted(len(new), 'test')} newly failed: {new[0]}"
                return check.failed("\n".join([head, *named]))
        elif before.passes > after.passes and not after.cut_short and not failed:
            return check.failed(f"With the patch the tests do not run.\n{after.output[-800:]}")
        cut = ""
        if after.cut_short:
            cut = f" The rest did not fit in {limit:g} s: AD_TEST_TIMEOUT allows more."
        if not after.passes:
            why = next(iter(failed.values()), after.output.strip().rpartition("\n")[2])
            return check.skipped(
                f"No test passes in the replica, with the patch or without: "
                f"{one_line(why, 200)}{cut}"
            )
        failing = f", and {len(failed)} failed without it too" if failed else ""
        return check.passed(f"{passed}{failing}.{cut}")

    def _before(self) -> Future[CommandRun]:
        closed = self._background.closed
        return self._background.once(self, lambda: run_suite(self._snapshot, None, closed))


def _gained(before: CommandRun, after: CommandRun) -> list[str]:
    """The new failures. Where the time ran out before the patch, only of the tests that ended."""
    failed = before.failed_tests
    new = [name for name in after.failed_tests if name not in failed]
    return [name for name in new if name in before.passed] if before.cut_short else new


class RegressionCheck:
    """A test that is written for the bug fails before the patch, and passes after it."""

    def __init__(
        self, baseline: Baseline, scenario: Scenario, redactor: Redactor, background: Background
    ) -> None:
        self._baseline, self._scenario, self._redactor = baseline, scenario, redactor
        self._snapshot, self._background = baseline.snapshot, background

    def prepare(self) -> None:
        self._test_before(with_data=False)

    def _test_before(
        self, with_data: bool, values: Values = Values.REAL
    ) -> tuple[RegressionTest, Future[TestRun]]:
        test = self._background.once(
            (self, with_data, values),
            lambda: write_test(self._baseline, self._scenario, self._redactor, with_data, values),
        ).result()
        return test, self._background.once(
            (self, test.file), lambda: run_test(self._snapshot, test, None, self._background.closed)
        )

    def __call__(self, verification: Verification) -> CheckResult:
        """Prefer a test that needs none of the service's data, since git does not hold that."""
        check = CheckName.REGRESSION_TEST
        patch, abandoned = verification.patch, verification.abandoned
        for with_data in (False, True)[: 1 + bool(self._snapshot.contents.data)]:
            test, pending = self._test_before(with_data)
            after, before = run_test(self._snapshot, test, patch, abandoned), pending.result()
            if before.ran and before.failure and not after.failure:
                return self._test_to_keep({test.file: after}, with_data, verification)
        if not before.ran:
            why = f"A test cannot start this service by itself, so none is kept.\n{before.failure}"
            return check.skipped(why)
        if self._snapshot.outside_data:
            return check.skipped("The bug needs a database outside the repo, unlike a test.")
        if refused := (*after.refused, *before.refused):
            return check.skipped(f"No test is kept: outside the sandbox it would {refused[0]}.")
        replay = self._snapshot.origin.replay
        if self._baseline.repro.effects or (replay and replay.draws):
            why = "No test is kept: it would get no replay of the request's calls and random draws."
            return check.skipped(why)
        # The test has only the variables that we saw the service read, which may be too few.
        odd, side = (after, patch) if after.failure else (before, None)
        again = run_test(self._snapshot, test, side, abandoned, whole_environment=True)
        if bool(again.failure) != bool(odd.failure):
            return check.skipped("The bug needs variables that a test could not name.")
        if after.failure:
            return check.failed(f"The test fails with the patch too.\n{after.failure}")
        return check.failed("The test passes without the patch too: the bug comes and goes.")

    def _test_to_keep(
        self, patched: dict[FileChange, TestRun], with_data: bool, verification: Verification
    ) -> CheckResult:
        """The test with made-up values, if it still fails before and passes after.

        `patched` has the runs with the patch that were made already.
        """
        check = CheckName.REGRESSION_TEST
        patch, abandoned = verification.patch, verification.abandoned
        for values in (Values.MADE_UP, Values.SECRETS_FROM_VARIABLES):
            test, pending = self._test_before(with_data, values)
            if test.file not in patched:
                patched[test.file] = run_test(self._snapshot, test, patch, abandoned)
            before, after = pending.result(), patched[test.file]
            if before.ran and before.failure and not after.failure:
                if refused := (*after.refused, *before.refused):
                    why = f"No test is kept: outside the sandbox it would {refused[0]}."
                    return check.skipped(why)
                needs = ", ".join([*sorted(test.required), *test.needs_data])
                detail = f"{test.file.path} fails before the patch and passes after it."
                verification.test = test.file
                return check.passed(f"{detail} It skips without {needs}." if needs else detail)
        return check.skipped(
            "No test is kept: it shows the bug only with real personal data, which stays out of "
            "git. Give `setup` requests that create that data, and it can be made up."
        )
