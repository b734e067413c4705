"""A verified patch into git: a commit on a new branch, the working tree, or a remote."""

from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.codebase import apply, commit, push
from autodebugger.journal.facts import Committed, RootCause, Verdict
from autodebugger.journal.findings import Findings, start_of
from autodebugger.journal.log import facts, latest
from autodebugger.repair.commit_message import branch_name, commit_message
from autodebugger.repair.saved_patches import Kept, patch_file
from autodebugger.replica.tree_copy import clean_commit
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError, CommitError, InputError, RefusedError
from autodebugger.support.git import try_git
from autodebugger.tools.patches import PatchId
from autodebugger.tools.registry import tool
from autodebugger.verify.verdict import CheckName


class CommitMade(BaseModel):
    patch: str
    branch: str
    commit: str
    files: list[str]


class Applied(BaseModel):
    patch: str
    files: list[str]


class Pushed(BaseModel):
    branch: str
    remote: str


@tool("GitCommit")
def commit_patch(
    session: DebugSession,
    patch: PatchId = None,
    branch: Annotated[str | None, Field(description="A name for the new branch.")] = None,
) -> CommitMade:
    """Commit a patch and its regression test on a new branch, with the cause, the evidence and
    the checks as its message. The user's branch, index and working tree stay as they are. A patch
    that the verifier has not passed is refused, unless the user says to commit it as unverified."""
    run = session.run
    kept = session.patches.get(patch)
    repo, patch_id, verdict = (
        run.workspace.repo,
        kept.patch.id,
        session.patches.verdict_on(kept.patch.id),
    )
    files = [change.path for change in kept.with_test.changes]
    for _, done in facts(run.journal.events, Committed):
        tip = try_git(repo, "rev-parse", "--verify", "--quiet", f"refs/heads/{done.branch}")
        if done.patch == patch_id and tip.text == done.commit and branch in (None, done.branch):
            return CommitMade(patch=patch_id, branch=done.branch, commit=done.commit, files=files)
    _refuse_unverified(run, kept, verdict, "Commit")
    if not run.approve("write", f"Commit {', '.join(files)} on a new branch?"):
        raise RefusedError("Committing was not approved.", f"Pass --commit. {_saved(run, kept)}")
    found = Findings.of(run.journal.events)
    try:
        commit.check_ready(repo)
        if verdict and verdict.outcome != "rejected":
            _replay_on_head(session, kept, verdict)
        message = commit_message(repo, found, kept.patch, verdict)
        name = branch or branch_name(repo, found, kept.patch)
        made = commit.commit_patch(repo, kept.with_test, name, message)
    except AutoDebuggerError as error:
        raise type(error)(error.problem, f"{error.next_step} {_saved(run, kept)}") from error
    used = {e.event_type: e.id for e, v in facts(run.journal.events, Verdict) if v == verdict}
    used |= {event.event_type: event.id for event, _ in facts(run.journal.events, RootCause)}
    run.record(Committed(patch=patch_id, branch=made.branch, commit=made.sha), used.values())
    return CommitMade(patch=patch_id, branch=made.branch, commit=made.sha, files=files)


@tool("GitCommit", default=False)
def apply_patch(session: DebugSession, patch: PatchId = None) -> Applied:
    """Write a patch and its regression test into the user's working tree, if the user asks for
    that. A service that reloads will run it at once."""
    run = session.run
    kept = session.patches.get(patch)
    files = [change.path for change in kept.with_test.changes]
    _refuse_unverified(run, kept, session.patches.verdict_on(kept.patch.id), "Apply")
    if not run.approve("apply", f"Write {', '.join(files)} into the working tree?"):
        raise RefusedError("Applying was not approved.", f"Pass --apply. {_saved(run, kept)}")
    try:
        apply.apply_patch(run.workspace.repo, kept.with_test)
    except CommitError as error:
        raise CommitError(error.problem, f"{error.next_step} {_saved(run, kept)}") from error
    return Applied(patch=kept.patch.id, files=files)


@tool("GitCommit", default=False)
def push_branch(
    session: DebugSession,
    remote: Annotated[str | None, Field(description="The name of one of the remotes.")] = None,
) -> Pushed:
    """Push the branch that this run committed last, if the user asks for that."""
    run = session.run
    committed = latest(run.journal.events, Committed)
    if committed is None:
        raise InputError("This run has no commit to push.", "Commit a patch first.")
    if not run.approve("push", f"Push {committed.branch} to {remote or 'its remote'}?"):
        raise RefusedError("Pushing was not approved.", "Pass --push.")
    pushed_to = push.push_branch(
        run.workspace.repo, committed.branch, run.settings, remote, committed.commit, run.decide_on
    )
    return Pushed(branch=committed.branch, remote=pushed_to)


def _refuse_unverified(run: Run, kept: Kept, verdict: Verdict | None, verb: str) -> None:
    if verdict and verdict.outcome != "rejected":
        return
    fact = f"The verifier has not run on patch {kept.patch.id}."
    if verdict:
        fact = f"The verifier rejected patch {kept.patch.id}: {verdict.reason}"
    if not run.approve("unverified_commit", f"{fact} {verb} it all the same, as unverified?"):
        raise RefusedError(fact, "Mend it, and try it again with try_patch.")


def _replay_on_head(session: DebugSession, kept: Kept, verdict: Verdict) -> None:
    """The patch was verified among the user's uncommitted edits, which the commit will lack."""
    run = session.run
    repo = run.workspace.repo
    unchanged = kept.verified_on and kept.verified_on == clean_commit(repo)
    if not CheckName.REPLAY.passed_in(verdict.checks):
        return
    if unchanged and not commit.has_uncommitted_edits(repo):
        return
    moved = commit.patch_on_head(repo, kept.patch)
    if moved is None:
        return  # Committing it fails, and names the file.
    if start_of(run.journal.events).command == "fix-tests" and not session.replicas.substitute:
        gap = (
            "The patch was verified on files that differ from HEAD, and a past run cannot run its "
            "command again."
        )
        if run.approve("unverified_commit", f"{gap} Commit it on HEAD all the same?"):
            return
        raise CommitError(
            f"Nothing was committed. {gap}",
            "Write it into the working tree with --apply, or run fix-tests again with --commit.",
        )
    replay = session.patches.problem().replay_on_head
    assert replay
    check = replay(moved)
    if check.result != "passed":
        raise CommitError(
            "Nothing was committed: the patch works only with your uncommitted edits, or HEAD has "
            f"moved. On HEAD alone:\n{check.detail}\n",
            "Commit your edits first, or write the patch into the working tree with --apply.",
        )
    run.say("The patch passes the replay on HEAD too, without the uncommitted edits.")


def _saved(run: Run, kept: Kept) -> str:
    return f"The patch is saved as {patch_file(run.folder, kept.patch.id)}."
