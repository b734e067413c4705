"""A run's patches: keeping them, putting them through the verifier, and showing them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import Reproduction, Verdict
from autodebugger.journal.findings import best_verdict
from autodebugger.journal.log import facts
from autodebugger.problem.exchange import Request
from autodebugger.repair import saved_patches
from autodebugger.repair.saved_patches import Kept
from autodebugger.replica.reproduction import Baseline
from autodebugger.session.debug_session import DebugSession, per_run
from autodebugger.session.referee import referee_of, verifier_for
from autodebugger.session.run import Run
from autodebugger.support.errors import InputError, ReplicaError
from autodebugger.tools.registry import tool
from autodebugger.verify.outcome import CheckName, outcome_of
from autodebugger.verify.verifier import Verifier, judge_unreplayed

PatchId = Annotated[str | None, Field(description="A patch's id. By default, the best so far.")]


class Diff(BaseModel):
    patch: str
    outcome: Literal["fixed", "proposed", "rejected", "unverified"]
    diff: str
    regression_test: str | None
    saved: str
    """The fix and its test, as a file for `git apply`."""


@tool("CodeComparison")
def show_diff(session: DebugSession, patch: PatchId = None) -> Diff:
    """Show a patch as a unified diff, with the verifier's word on it."""
    kept = kept_patch(session, patch)
    verdict = verdict_on(session.run, kept.patch.id)
    return Diff(
        patch=kept.patch.id,
        outcome=verdict.outcome if verdict else "unverified",
        diff=kept.patch.diff(),
        regression_test=kept.test.path if kept.test else None,
        saved=str(saved_patches.patch_file(session.run.folder, kept.patch.id)),
    )


def judge(
    session: DebugSession,
    patch: Patch,
    neighbours: Sequence[Request] = (),
    doubt: str = "",
    parents: Iterable[str] = (),
) -> Verdict:
    """Put a patch through the six rungs, save it, and journal the verdict.

    A `doubt`, such as a rival patch that disagrees, keeps the outcome from being `fixed`.
    """
    if referee := referee_of(session):
        return referee.judge(session, patch, doubt, parents)
    _neighbours(session)[patch.id] = tuple(neighbours)
    verdict = climb_rungs(session, patch, doubt)
    reproductions = [event.id for event, _ in facts(session.run.journal.events, Reproduction)]
    session.run.record(verdict, [*parents, *reproductions[-1:]])
    return verdict


def climb_rungs(session: DebugSession, patch: Patch, doubt: str) -> Verdict:
    """Verify a patch and save it. The verdict counts once it is journalled."""
    scenario, verified_on = session.need_scenario(), ""
    try:
        baseline = session.replicas.reproduce()
    except ReplicaError as error:
        judgement = judge_unreplayed(patch, scenario, CheckName.REPRODUCTION.skipped(str(error)))
    else:
        _check_base(patch, baseline)
        judgement = verifier(session).judge(patch, _neighbours(session).get(patch.id, ()))
        verified_on = baseline.blueprint.contents.commit
    outcome, reason = outcome_of(judgement.rungs, scenario.expect, doubt)
    _keep(session, Kept(patch, judgement.test, doubt, verified_on))
    return Verdict(
        patch=patch.id, diff=patch.diff(), checks=judgement.rungs, outcome=outcome, reason=reason
    )


def verifier(session: DebugSession) -> Verifier:
    """The verifier for the run's present scenario. Raises `ReplicaError` if no replica starts."""
    if referee := referee_of(session):
        return referee.verifier
    baseline, known = session.replicas.reproduce(), _verifiers(session)
    return known.setdefault(baseline, verifier_for(session, baseline))


def keep_patch(
    session: DebugSession,
    patch: Patch,
    neighbours: Sequence[Request] = (),
    doubt: str | None = None,
) -> str:
    """Save a patch and return its id. `verify_patch` uses the neighbours and the doubt."""
    known = patch.id in saved_patches.saved_ids(session.run.folder)
    kept = kept_patch(session, patch.id) if known else Kept(patch)
    _keep(session, kept if doubt is None else replace(kept, doubt=doubt))
    if neighbours:
        _neighbours(session)[patch.id] = tuple(neighbours)
    return patch.id


def kept_patch(session: DebugSession, patch_id: str | None) -> Kept:
    """A patch of this run, from this process or an earlier one. With no id, the best."""
    run = session.run
    saved = saved_patches.saved_ids(run.folder)
    if patch_id is None and (best := best_verdict(run.journal.events)):
        patch_id = best.patch
    if patch_id not in saved:
        raise InputError(
            f"This run has no patch {patch_id!r}." if patch_id else "No patch has passed yet.",
            f"Name one of: {', '.join(saved[:20])}." if saved else "Try one with try_patch.",
        )
    held = _held(session)
    if patch_id not in held:
        held[patch_id] = saved_patches.load(run.folder, patch_id, run.workspace.repo)
    return held[patch_id]


def verdict_on(run: Run, patch_id: str) -> Verdict | None:
    verdicts = reversed(facts(run.journal.events, Verdict))
    return next((verdict for _, verdict in verdicts if verdict.patch == patch_id), None)


def _keep(session: DebugSession, kept: Kept) -> None:
    saved_patches.save(session.run.folder, kept, session.run.redactor)
    _held(session)[kept.patch.id] = kept


def _check_base(patch: Patch, baseline: Baseline) -> None:
    """A patch brings whole files, so one made from other files would bring unseen edits."""
    for change in patch.changes:
        file = baseline.blueprint.tree / change.path
        if (file.read_bytes() if file.is_file() else None) != change.before:
            raise InputError(
                f"{change.path} changed between the copy for the replica and this patch.",
                "Restart the service, and begin a new run.",
            )


@per_run
def _held(session: DebugSession) -> Iterator[dict[str, Kept]]:
    yield {}


@per_run
def _neighbours(session: DebugSession) -> Iterator[dict[str, tuple[Request, ...]]]:
    """In memory only, since a request may carry a credential."""
    yield {}


@per_run
def _verifiers(session: DebugSession) -> Iterator[dict[Baseline, Verifier]]:
    known: dict[Baseline, Verifier] = {}
    try:
        yield known
    finally:
        for each in known.values():
            each.close()
