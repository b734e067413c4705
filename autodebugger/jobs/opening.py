"""What every job does between its checks and its work."""

from autodebugger.agents.choice import Model
from autodebugger.codebase.commit import check_ready
from autodebugger.jobs.options import Options
from autodebugger.jobs.pastruns import note_repo
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.session.runs import redactor_for, reopen_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.support.redaction import Redactor


def obstacle_to_committing(workspace: Workspace, choices: Options) -> str:
    """Better said now than after the search. It stops a run that was asked to commit."""
    try:
        check_ready(workspace.repo)
    except UnreachableError as error:
        if choices.commit:
            raise
        return f"A fix cannot be committed yet. {error}"
    return ""


def redactor_with(settings: Settings, choices: Options) -> Redactor:
    """It also knows what was lent to the replica, which is often a database's password."""
    redactor = redactor_for(settings)
    redactor.learn(dict(choices.replica_env))
    return redactor


def announce(run: Run, choices: Options, model: Model | None, title: str, *about: str) -> None:
    """Introduce a new run, and let `runs` find it from the current folder."""
    note_repo(run.workspace.repo)
    led = [f"with {model} at {model.host}"] if model else []
    choices.audience.introduce(run, title, *about, f"in {run.workspace.repo}", *led)


def reopen(run_id: str, settings: Settings, workspace: Workspace, choices: Options) -> DebugSession:
    session = reopen_session(workspace, settings, run_id, choices.user())
    session.run.redactor.learn(dict(choices.replica_env))
    return session
