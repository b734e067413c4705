"""Patches build on each other: each is judged together with those that passed before it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Event

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.fix_tests.checks import ANY_COMMAND, CommandVerifier, Reproduced
from autodebugger.fix_tests.command import run_in_copy
from autodebugger.journal.facts import Reproduction, Verdict
from autodebugger.journal.log import facts
from autodebugger.repair import saved_patches
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.test_reports import Case, CommandRun
from autodebugger.session.debug_session import DebugSession
from autodebugger.support.plaintext import counted
from autodebugger.verify.outcome import outcome_of


@dataclass(frozen=True)
class Standing:
    """The patch so far, and how the command does with it."""

    patch: Patch
    run: CommandRun
    failing: dict[str, Case]
    doubts: tuple[str, ...] = ()
    event: str = ""
    """The verdict on the patch."""


@dataclass
class Step:
    """Judges the next step from one standing."""

    reproduced: Reproduced
    verifier: CommandVerifier
    standing: Standing
    stepping_stone: Patch = field(default_factory=lambda: Patch(()))
    """An edit that mends no test by itself. It stays only if the next one does."""
    stone_at: str = ""
    reached: list[Standing] = field(default_factory=list)

    @cached_property
    def blueprint(self) -> TreeSnapshot:
        patch, original = (
            joined(self.standing.patch, self.stepping_stone),
            self.reproduced.blueprint,
        )
        return original.patched(patch) if patch.changes else original

    @property
    def best(self) -> Standing | None:
        """Of the steps that passed, the latest of those that leave the fewest failures."""
        return min(reversed(self.reached), key=lambda each: len(each.failing), default=None)

    def by_way_of(self, stone: Patch, place: str) -> "Step":
        return replace(self, stepping_stone=stone, stone_at=place)

    def run_with_the_stone(self) -> CommandRun:
        return run_in_copy(self.blueprint, self.reproduced.command, None, Event())

    def judge(
        self, session: DebugSession, patch: Patch, doubt: str, parents: Iterable[str]
    ) -> Verdict:
        run = session.run
        standing, step = self.standing, joined(self.stepping_stone, patch)
        whole, scenario = joined(standing.patch, step), session.scenario or ANY_COMMAND
        judgement, after = self.verifier.judge_step(whole, step, standing.run, scenario)
        failing = self.reproduced.failing(after) if after else standing.failing
        doubts = (*standing.doubts, *filter(None, [_of_tests(doubt)]))
        left = f"The command still has {counted(len(failing), 'failure')}." * bool(failing)
        why_not = " ".join(filter(None, (left, *dict.fromkeys(doubts))))
        outcome, reason = outcome_of(judgement.rungs, ANY_COMMAND.expect, why_not)
        commit = self.reproduced.blueprint.contents.commit
        saved_patches.save(
            run.folder, saved_patches.Kept(whole, None, why_not, commit), run.redactor
        )
        verdict = Verdict(
            patch=whole.id,
            diff=whole.diff(),
            checks=judgement.rungs,
            outcome=outcome,
            reason=reason,
        )
        reproduction = facts(run.journal.events, Reproduction)[-1][0].id
        event = run.record(verdict, [*parents, reproduction, *filter(None, [standing.event])])
        if after and outcome != "rejected":
            self.reached.append(Standing(whole, after, failing, doubts, event.id))
        return verdict


def joined(first: Patch, second: Patch) -> Patch:
    """One patch for both. `second` is to the files as `first` leaves them."""
    changes = {change.path: change for change in first.changes}
    for change in second.changes:
        before = changes.get(change.path, change).before
        changes[change.path] = FileChange(change.path, before, change.after)
    return Patch(tuple(c for _, c in sorted(changes.items()) if c.before != c.after))


def _of_tests(doubt: str) -> str:
    """The search wishes for more requests to try a patch on, but here it has had all there are."""
    return "" if "--passing" in doubt else doubt
