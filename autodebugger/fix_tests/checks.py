"""The verifier's six rungs, where the symptom is a command that fails."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodebugger.codebase.files import is_test_file
from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.fix_tests.command import run_in_copy
from autodebugger.fix_tests.harness import as_scenarios
from autodebugger.journal.facts import CheckResult
from autodebugger.problem.exchange import Expectation, Request, Response, Scenario
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.observation import Observation
from autodebugger.replica.reproduction import Baseline, Start
from autodebugger.replica.start_command import REPO, StartCommand
from autodebugger.replica.test_reports import Case, CommandRun
from autodebugger.replica.test_runner import own_tests
from autodebugger.support.plaintext import counted, one_line
from autodebugger.support.redaction import Redactor
from autodebugger.verify.cheats import cheats
from autodebugger.verify.outcome import CheckName, completed
from autodebugger.verify.silencing import silences
from autodebugger.verify.verifier import Judgement, Verifier, judge_unreplayed

ANY_COMMAND = Scenario(Request("RUN", "the command"), Expectation(json="null"))
"""For a patch that was not aimed at one test. The command's own checks are the right answer."""
_NAMED = 3
_CHECKED_FOR_CHEATS = 100


@dataclass(frozen=True)
class Reproduced:
    """A command that fails in the user's repo, and how it does in an unpatched copy."""

    blueprint: TreeSnapshot
    command: StartCommand
    live: CommandRun
    copy: CommandRun

    @property
    def shown(self) -> dict[str, Case]:
        """The failures that the copy shows too."""
        errors = {name: case.error for name, case in self.live.failing.items()}
        return {n: case for n, case in self.copy.failing.items() if errors.get(n) == case.error}

    def failing(self, run: CommandRun) -> dict[str, Case]:
        """What the user would see fail, going by a run in a copy.

        A test that fails only when confined does not count, and one whose failure the copy does
        not show can never be seen to pass.
        """
        shown = self.shown
        unseen = {name: case for name, case in self.live.failing.items() if name not in shown}
        excused = self.copy.failing.keys() - shown.keys()
        return {name: case for name, case in run.failing.items() if name not in excused} | unseen

    @property
    def detail(self) -> str:
        shown, failing = len(self.shown), counted(len(self.live.failing), "failure")
        if shown == len(self.live.failing):
            return f"An unpatched copy shows the same {failing} as the repo."
        last = one_line(self.copy.output.strip().rpartition("\n")[2], 200)
        why = (
            self.copy.refusal or "A failure may come and go, or need what a copy lacks, as `.git`."
        )
        ending = f" In the copy the command ends with: {last}" if last and not shown else ""
        return (
            f"The repo has {failing}, and an unpatched copy shows {shown or 'none'}. {why}{ending}"
        )


class CommandVerifier(Verifier):
    """The replay is a cold run of the command, and the other requests are its other tests."""

    def __init__(self, reproduced: Reproduced, redactor: Redactor) -> None:
        failed = Observation(Response(500, reproduced.copy.output))
        start = Start(reproduced.blueprint, [], failed, [], (), False, ())
        super().__init__(Baseline(start, True, reproduced.detail), ANY_COMMAND, redactor)
        self._reproduced = reproduced
        self.known_to_fail: Collection[str] = ()
        """What the patch that is to be committed leaves failing."""

    def prepare(self) -> None:
        """The failing tests are the regression tests, so none is written."""

    def judge(self, patch: Patch, neighbours: Sequence[Request] = ()) -> Judgement:
        return self.judge_step(patch, patch, self._reproduced.copy, ANY_COMMAND)[0]

    def judge_step(
        self, whole: Patch, step: Patch, before: CommandRun, scenario: Scenario
    ) -> tuple[Judgement, CommandRun | None]:
        """Judge `whole`, whose latest part `step` has to mend something that failed `before`."""
        first = CheckName.REPRODUCTION.passed(self._baseline.detail)
        unrun = judge_unreplayed(step, scenario, first).rungs
        rungs = [rung for rung in unrun if rung.result != "skipped"]
        if silenced := silences(whole, self._checkers()):
            rungs.append(CheckName.NO_CHEATING.failed("\n".join(silenced[:5])))
        if _failed(rungs):
            return Judgement(completed(rungs, "The patch was not run.")), None
        after = run_in_copy(self._blueprint, self._reproduced.command, whole, self._closed)
        failing = self._reproduced.failing
        mended = [*failing(self._reproduced.copy) | failing(before)]
        mended = [name for name in mended if name not in failing(after)]
        rungs += [_replay(whole, mended, failing(before), after), _still_pass(before, after)]
        if dropped := _dropped(before, after):
            rungs.append(CheckName.NO_CHEATING.failed(f"It skips {_some(dropped)}."))
        if spelled := self._spelled_out(
            step, [c for c in before.failing.values() if c.name in mended]
        ):
            rungs.append(CheckName.NO_CHEATING.failed("\n".join(spelled[:5])))
        if not _failed(rungs):
            rungs += [self._other_tests(whole, after), _regression(mended, after)]
        return Judgement(completed(rungs, "The command's own run failed first.")), after

    def replay_on_head(self, patch: Patch) -> CheckResult:
        """The failing tests may be among the uncommitted edits, so the tests are the user's."""
        tree, reproduced = self._blueprint.tree, self._reproduced
        names = filter(is_test_file, self._blueprint.contents.code)
        tests = [FileChange(name, None, (tree / name).read_bytes()) for name in names]
        both = Patch((*tests, *patch.changes))
        on_head = run_in_copy(self._blueprint.at_head(), reproduced.command, both, self._closed)
        if worse := [
            name for name in reproduced.failing(on_head) if name not in self.known_to_fail
        ]:
            return CheckName.REPLAY.failed(f"With the patch, it fails on {_some(worse)}.")
        return CheckName.REPLAY.passed("It mends the same failures on HEAD.")

    def _spelled_out(self, step: Patch, mended: Sequence[Case]) -> list[str]:
        """A patch may cheat any test that it mends, and not only the one that it was aimed at."""
        tests = [case for case in mended if case.frames][:_CHECKED_FOR_CHEATS]
        scenarios = (s for case in tests for s in as_scenarios(case, self._blueprint.tree))
        return [*dict.fromkeys(way for scenario in scenarios for way in cheats(step, scenario))]

    def _checkers(self) -> set[str]:
        """The files that pytest collects, but for doctests' modules, and the command's script."""
        command, cases = self._reproduced.command, self._reproduced.copy.cases.values()
        files = {case.file for case in cases if _is_in_a_test_module(case)}
        program = Path(command.python).name
        words = command.arguments[:1] if program.startswith(("python", "sh", "bash")) else ()
        scripts = (Path(command.cwd, word) for word in (command.python, *words))
        return files | {s.relative_to(REPO).as_posix() for s in scripts if s.is_relative_to(REPO)}

    def _other_tests(self, patch: Patch, after: CommandRun) -> CheckResult:
        ran, own = {case.file for case in after.cases.values()}, own_tests(self._blueprint)
        narrowed = any("::" in word for each in after.sessions for word in each.arguments)
        if own and ran.issuperset(own) and not after.deselected and not narrowed:
            return CheckName.REPO_TESTS.passed("The command runs them all, and none newly fails.")
        return self._repo_tests(patch, self._closed)


def _is_in_a_test_module(case: Case) -> bool:
    """A doctest is named for its module, and a file that does not load may be either."""
    first = case.name.partition("::")[2].partition("[")[0]
    return bool(first) and "." not in first and first != Path(case.file).stem


def _failed(rungs: Sequence[CheckResult]) -> bool:
    return any(rung.result == "failed" for rung in rungs)


def _some(names: Collection[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join([*names][:_NAMED]) + (f" and {more} more" if more > 0 else "")


def _replay(
    patch: Patch, mended: list[str], before: Mapping[str, Case], after: CommandRun
) -> CheckResult:
    for change in patch.changes:
        digest = hashlib.sha256(change.after or b"").hexdigest()
        if change.path in after.loaded_original or after.loaded.get(change.path, digest) != digest:
            return CheckName.REPLAY.failed(
                f"The command ran a {change.path} that is not the patch's."
            )
    if after.status is None and all(case.error != "Timeout" for case in before.values()):
        return CheckName.REPLAY.failed("With the patch the command does not end.")
    if before.keys().isdisjoint(mended):
        case = next((after.cases[name] for name in before if name in after.cases), None)
        evidence = f"\n{case.name}: {case.details or case.message}" if case else ""
        return CheckName.REPLAY.failed(f"With the patch, all that failed still does.{evidence}")
    loaded = [change.path for change in patch.changes if change.path in after.loaded]
    proof = f" It loaded the patch's {', '.join(loaded)}." if loaded else ""
    return CheckName.REPLAY.passed(
        f"Run cold, the command no longer fails on {_some(mended)}.{proof}"
    )


def _still_pass(before: CommandRun, after: CommandRun) -> CheckResult:
    if broken := [after.cases[name] for name in before.passed if name in after.failing]:
        lines = (f"{case.name}: {one_line(case.message, 200)}" for case in broken[:5])
        head = f"With the patch, {counted(len(broken), 'test')} newly failed: {broken[0].name}"
        return CheckName.OTHER_REQUESTS.failed("\n".join([head, *lines]))
    if not before.passed:
        return CheckName.OTHER_REQUESTS.skipped("The command names nothing that passed before.")
    return CheckName.OTHER_REQUESTS.passed(
        f"What passed still does: {counted(len(before.passed), 'test')}."
    )


def _dropped(before: CommandRun, after: CommandRun) -> list[str]:
    """The tests that ran before, and no longer do. After a hang, the rest get no turn."""
    ran = (c for c in before.cases.values() if c.outcome != "skipped" and not c.is_finding)
    gone = [c.name for c in ran if c.name not in after.passed and c.name not in after.failing]
    skipped = (name for name, case in after.cases.items() if case.outcome == "skipped")
    return [*dict.fromkeys([*gone, *(name for name in skipped if name in before.failing)])]


def _regression(mended: list[str], after: CommandRun) -> CheckResult:
    if tests := [name for name in mended if name in after.passed]:
        more = f" So it is with {len(tests) - 1} more." if len(tests) > 1 else ""
        return CheckName.REGRESSION_TEST.passed(
            f"{tests[0]} fails before the patch and passes after it.{more}"
        )
    return CheckName.REGRESSION_TEST.skipped("The command itself checks for this.")
