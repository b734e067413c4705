"""A session's patches: keeping them, and putting them through the verifier."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import Reproduction, Verdict
from autodebugger.journal.facts.changes import Repeated
from autodebugger.journal.findings import best_verdict
from autodebugger.journal.log import facts, latest
from autodebugger.problem.exchange import Request
from autodebugger.repair import saved_patches
from autodebugger.repair.saved_patches import Kept
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.reproduction import Baseline
from autodebugger.session.replicas import Replicas
from autodebugger.session.run import Run
from autodebugger.session.subject import Subject
from autodebugger.support.errors import InputError, ReplicaError
from autodebugger.verify import verdict as verdicts
from autodebugger.verify.checks import service_problem, unreplayed_problem
from autodebugger.verify.test_checks import Background
from autodebugger.verify.verdict import CheckName, Doubt
from autodebugger.verify.verifier import Problem, verify


class Patches:
    """Each is saved in the run's folder, so that a later process has it too."""

    def __init__(self, run: Run, subject: Subject, replicas: Replicas) -> None:
        self.background = Background()
        self._run, self._subject, self._replicas = run, subject, replicas
        self._kept: dict[str, Kept] = {}
        self._mutated: dict[str, tuple[Request, ...]] = {}
        """In memory only, since a request may carry a credential."""
        self._problems: dict[Baseline, Problem] = {}

    def close(self) -> None:
        self.background.close()

    def keep(
        self, patch: Patch, mutated: Sequence[Request] = (), doubts: Sequence[Doubt] | None = None
    ) -> str:
        """Save a patch and return its id. Verifying it uses the mutated requests and the doubts."""
        known = patch.id in saved_patches.saved_ids(self._run.folder)
        kept = self.get(patch.id) if known else Kept(patch)
        self._save(kept if doubts is None else replace(kept, doubts=tuple(doubts)))
        if mutated:
            self._mutated[patch.id] = tuple(mutated)
        return patch.id

    def get(self, patch_id: str | None) -> Kept:
        """A patch of this run, from this process or an earlier one. With no id, the best."""
        run = self._run
        saved = saved_patches.saved_ids(run.folder)
        if patch_id is None and (best := best_verdict(run.journal.events)):
            patch_id = best.patch
        if patch_id not in saved:
            raise InputError(
                f"This run has no patch {patch_id!r}." if patch_id else "No patch has passed yet.",
                f"Name one of: {', '.join(saved[:20])}." if saved else "Try one with try_patch.",
            )
        if patch_id not in self._kept:
            self._kept[patch_id] = saved_patches.load(run.folder, patch_id, run.workspace.repo)
        return self._kept[patch_id]

    def verdict_on(self, patch_id: str) -> Verdict | None:
        given = reversed(facts(self._run.journal.events, Verdict))
        return next((verdict for _, verdict in given if verdict.patch == patch_id), None)

    def problem(self) -> Problem:
        """What patches are verified against at present. Raises `ReplicaError` with no replica."""
        run, scenario = self._run, self._subject.need_scenario()
        if substitute := self._replicas.substitute:
            return substitute.problem(scenario)
        baseline, repeated = self._replicas.reproduce(), latest(run.journal.events, Repeated)
        made = service_problem(baseline, scenario, run.redactor, self.background, repeated)
        return self._problems.setdefault(baseline, made)

    def verify(self, patch_id: str) -> verdicts.Verdict:
        """Verify a kept patch, and save the result. The verdict counts once it is journalled."""
        kept = self.get(patch_id)
        try:
            problem = self.problem()
        except ReplicaError as error:
            skipped = CheckName.REPRODUCTION.skipped(str(error))
            problem = unreplayed_problem(self._subject.need_scenario(), skipped)
        if problem.snapshot and not self._replicas.substitute:
            _check_base(kept.patch, problem.snapshot)
        verdict = verify(kept.patch, problem, kept.doubts, self._mutated.get(patch_id, ()))
        doubts = tuple(doubt for doubt in kept.doubts if doubt in verdict.doubts)
        commit = problem.snapshot.contents.commit if problem.snapshot else ""
        self._save(Kept(verdict.patch, verdict.test, doubts, commit))
        return verdict

    def judge(self, patch_id: str, parents: Iterable[str] = ()) -> Verdict:
        """`verify`, and journal the verdict."""
        verdict, substitute = self.verify(patch_id), self._replicas.substitute
        reproductions = [event.id for event, _ in facts(self._run.journal.events, Reproduction)]
        parents = [*parents, *reproductions[-1:], *(substitute.builds_on if substitute else ())]
        event = self._run.record(fact := verdict.for_the_journal(), parents)
        if substitute:
            substitute.take_note(verdict, event.id)
        return fact

    def _save(self, kept: Kept) -> None:
        saved_patches.save(self._run.folder, kept, self._run.redactor)
        self._kept[kept.patch.id] = kept


def _check_base(patch: Patch, snapshot: TreeSnapshot) -> None:
    """A patch brings whole files, so one made from other files would bring unseen edits."""
    for change in patch.changes:
        file = snapshot.tree / change.path
        if (file.read_bytes() if file.is_file() else None) != change.before:
            raise InputError(
                f"{change.path} changed between the copy for the replica and this patch.",
                "Restart the service, and begin a new run.",
            )
