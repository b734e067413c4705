"""A verified patch into git: a commit on a new branch, the working tree, or a remote."""

from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.session.debug_session import DebugSession
from autodebugger.tools.patches import PatchId
from autodebugger.tools.registry import tool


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
    done, files = session.patches.commit(patch, branch)
    return CommitMade(patch=done.patch, branch=done.branch, commit=done.commit, files=files)


@tool("GitCommit", default=False)
def apply_patch(session: DebugSession, patch: PatchId = None) -> Applied:
    """Write a patch and its regression test into the user's working tree, if the user asks for
    that. A service that reloads will run it at once."""
    kept = session.patches.get(patch)
    return Applied(patch=kept.patch.id, files=session.patches.apply(kept.patch.id))


@tool("GitCommit", default=False)
def push_branch(
    session: DebugSession,
    remote: Annotated[str | None, Field(description="The name of one of the remotes.")] = None,
) -> Pushed:
    """Push the branch that this run committed last, if the user asks for that."""
    branch, remote = session.patches.push(remote)
    return Pushed(branch=branch, remote=remote)
