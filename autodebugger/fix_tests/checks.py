"""The verifier's checks, where the symptom is a command that fails."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from autodebugger.codebase.files import is_test_file
from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.fix_tests.command import run_in_copy
from autodebugger.fix_tests.harness import as_scenarios
from autodebugger.fix_tests.reproduction import Reproduced
from autodebugger.journal.facts import CheckResult
from autodebugger.replica.start_command import REPO
from autodebugger.replica.test_reports import Case, CommandRun
from autodebugger.replica.test_runner import own_tests
from autodebugger.support.plaintext import counted, one_line
from autodebugger.verify.cheats import cheats, silences
from autodebugger.verify.checks import known, no_cheating, parses
from autodebugger.verify.reach.footprint import Footprint
from autodebugger.verify.reach.sources import Sources
from autodebugger.verify.reach.twins import twin_sites
from autodebugger.verify.switched_off import deleted_actions, edits_a_refusal
from autodebugger.verify.test_checks import Background, RepoTests
from autodebugger.verify.unpinned import dropped, taken_away
from autodebugger.verify.variants import Closeness, close_variants
from autodebugger.verify.verdict import CheckName, Doubt, DoubtKind
from autodebugger.verify.verifier import Verification, VerifierCheck

_NAMED = 3
_CHECKED_FOR_CHEATS = 100


class CommandChecks:
    """The replay is a cold run of the command, and the other requests are its other tests.

    The failing tests are the regression tests, so none is written.
    """

    def __init__(self, reproduced: Reproduced, background: Background) -> None:
        self.runs: dict[str, CommandRun] = {}
        """How the command last did with each patch, by the patch's id."""
        self._reproduced, self._snapshot = reproduced, reproduced.snapshot
        self._closed = background.closed
        self._repo_tests = RepoTests(reproduced.snapshot, background)

    def after(self, before: CommandRun) -> list[VerifierCheck]:
        """The checks of a step, which has to mend something that failed `before`."""
        return [
            known(CheckName.REPRODUCTION.passed(self._reproduced.detail)),
            VerifierCheck(no_cheating),
            VerifierCheck(parses),
            VerifierCheck(self._silences_nothing, "The patch was not run."),
            VerifierCheck(partial(self._run, before)),
            VerifierCheck(lambda v: _still_pass(before, self.runs[v.patch.id])),
            VerifierCheck(
                partial(self._passes_honestly, before), "The command's own run failed first."
            ),
            VerifierCheck(partial(self._read, before)),
            VerifierCheck(self._no_variant_passes),
            VerifierCheck(self._other_tests),
            VerifierCheck(lambda v: _regression(self._mended(before, v), self.runs[v.patch.id])),
        ]

    def replay_on_head(self, known_to_fail: Collection[str], patch: Patch) -> CheckResult:
        """The failing tests may be among the uncommitted edits, so the tests are the user's."""
        tree, reproduced = self._snapshot.tree, self._reproduced
        names = filter(is_test_file, self._snapshot.contents.code)
        tests = [FileChange(name, None, (tree / name).read_bytes()) for name in names]
        both = Patch((*tests, *patch.changes))
        on_head = run_in_copy(self._snapshot.at_head(), reproduced.command, both, self._closed)
        if worse := [name for name in reproduced.failing(on_head) if name not in known_to_fail]:
            return CheckName.REPLAY.failed(f"With the patch, it fails on {_some(worse)}.")
        return CheckName.REPLAY.passed("It mends the same failures on HEAD.")

    def _silences_nothing(self, verification: Verification) -> CheckResult | None:
        silenced = silences(verification.patch, self._checkers())
        return CheckName.NO_CHEATING.failed("\n".join(silenced[:5])) if silenced else None

    def _run(self, before: CommandRun, verification: Verification) -> CheckResult:
        patch, reproduced = verification.patch, self._reproduced
        after = run_in_copy(self._snapshot, reproduced.command, patch, self._closed)
        self.runs[patch.id] = after
        return _replay(patch, self._mended(before, verification), reproduced.failing(before), after)

    def _mended(self, before: CommandRun, verification: Verification) -> list[str]:
        failing = self._reproduced.failing
        still = failing(self.runs[verification.patch.id])
        return [n for n in failing(self._reproduced.copy) | failing(before) if n not in still]

    def _passes_honestly(
        self, before: CommandRun, verification: Verification
    ) -> CheckResult | None:
        names = set(self._mended(before, verification))
        mended = [case for case in before.failing.values() if case.name in names]
        if spelled := self._spelled_out(verification.step, mended):
            return CheckName.NO_CHEATING.failed("\n".join(spelled[:5]))
        if skipped := _dropped(before, self.runs[verification.patch.id]):
            return CheckName.NO_CHEATING.failed(f"It skips {_some(skipped)}.")
        return None

    def _read(self, before: CommandRun, verification: Verification) -> None:
        """To satisfy a linter is often to delete, so there only a lost write counts."""
        step, mended = verification.step, set(self._mended(before, verification))
        if deleted := deleted_actions(step):
            why = f"It deletes a call of {deleted[0]}(), and no test may notice what that loses."
            verification.doubts.append(Doubt(DoubtKind.UNACCEPTED, why))
        elif any(case.is_test and case.name in mended for case in before.failing.values()):
            verification.doubts += _unnoticed(verification, Sources(self._snapshot.tree))

    def _no_variant_passes(self, verification: Verification) -> None:
        """There is no request to tell them apart, so only those count that must differ."""
        failing, patch = self._reproduced.failing, verification.patch
        close = (v for v in close_variants(patch) if v.closeness is Closeness.DIFFERENT)
        for variant in close if not failing(self.runs[patch.id]) else ():
            run = run_in_copy(self._snapshot, self._reproduced.command, variant.patch, self._closed)
            if not failing(run):
                why = f"{variant.name} passes too, and would differ on other values."
                verification.doubts.append(Doubt(DoubtKind.DISPUTED, why))
                return

    def _spelled_out(self, step: Patch, mended: Sequence[Case]) -> list[str]:
        """A patch may cheat any test that it mends, and not only the one that it was aimed at."""
        tests = [case for case in mended if case.frames][:_CHECKED_FOR_CHEATS]
        scenarios = (s for case in tests for s in as_scenarios(case, self._snapshot.tree))
        return [*dict.fromkeys(way for scenario in scenarios for way in cheats(step, scenario))]

    def _checkers(self) -> set[str]:
        """The files that pytest collects, but for doctests' modules, and the command's script."""
        command, cases = self._reproduced.command, self._reproduced.copy.cases.values()
        files = {case.file for case in cases if _is_in_a_test_module(case)}
        program = Path(command.python).name
        words = command.arguments[:1] if program.startswith(("python", "sh", "bash")) else ()
        scripts = (Path(command.cwd, word) for word in (command.python, *words))
        return files | {s.relative_to(REPO).as_posix() for s in scripts if s.is_relative_to(REPO)}

    def _other_tests(self, verification: Verification) -> CheckResult:
        after = self.runs[verification.patch.id]
        ran, own = {case.file for case in after.cases.values()}, own_tests(self._snapshot)
        narrowed = any("::" in word for each in after.sessions for word in each.arguments)
        if own and ran.issuperset(own) and not after.deselected and not narrowed:
            return CheckName.REPO_TESTS.passed("The command runs them all, and none newly fails.")
        return self._repo_tests(verification)


def _unnoticed(verification: Verification, sources: Sources) -> Iterator[Doubt]:
    """What requests would show of a patch to a service, as far as its text tells."""
    step = verification.step
    if what := taken_away(step) or dropped(step):
        yield Doubt(DoubtKind.UNACCEPTED, f"It changes {what}, and no test may notice.")
    if edits_a_refusal(step):
        why = "It edits code that decides on access, and no request shows who is affected."
        yield Doubt(DoubtKind.UNACCEPTED, why)
    sites = twin_sites(Footprint.of(verification.patch, sources), sources)
    if twin := next((each for each in sites if each.is_same), None):
        yield Doubt.of_twin(twin.path, twin.lines.start)


def _is_in_a_test_module(case: Case) -> bool:
    """A doctest is named for its module, and a file that does not load may be either."""
    first = case.name.partition("::")[2].partition("[")[0]
    return bool(first) and "." not in first and first != Path(case.file).stem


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
