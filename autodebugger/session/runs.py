"""Starting a run, and taking one up again."""

import os
from collections.abc import Iterator
from contextlib import suppress

from autodebugger.journal.facts import RunStarted
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import Journal
from autodebugger.journal.presence import note_presence
from autodebugger.journal.store import Away
from autodebugger.journal.stores import open_store
from autodebugger.problem.credentials import learn_secrets
from autodebugger.problem.exchange import Scenario
from autodebugger.problem.problem_file import restore_scenario
from autodebugger.session.run import Run, User, new_run_id, per_run
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import Redactor
from autodebugger.support.scratch import sweep
from autodebugger.target.control_folder import clear_litter
from autodebugger.target.probe_files import remove_abandoned


def redactor_for(settings: Settings) -> Redactor:
    """A redactor with the user's rules, which knows the secrets of this process."""
    redactor = Redactor(settings.redact_names, settings.redact_patterns)
    redactor.learn(os.environ)
    for secret in settings.secrets():
        redactor.learn({"password": secret})
    return redactor


def start_run(
    workspace: Workspace,
    settings: Settings,
    started: RunStarted,
    user: User,
    scenario: Scenario | None = None,
    redactor: Redactor | None = None,
) -> Run:
    """Journal the start of a new run. `scenario` is the raw form of `started.problem`."""
    store = open_store(workspace, settings, create=True)
    with suppress(Away):  # The run then starts in the spool.
        while store.events(run_id := new_run_id()):
            pass
    redactor = redactor or redactor_for(settings)
    run = _open(workspace, settings, Journal(store, run_id, redactor, new=True), user)
    _take_problem(run, started, scenario)
    run.record(started)
    return run


def reopen_run(workspace: Workspace, settings: Settings, run_id: str, user: User) -> Run:
    """Go on with a run, also one that another process is working on."""
    store = open_store(workspace, settings, create=True)
    run = _open(workspace, settings, Journal(store, run_id, redactor_for(settings)), user)
    if not run.journal.events:
        run.close()
        raise InputError(
            f"There is no run {run_id!r} in {workspace.repo}.", "`autodebugger runs` lists them."
        )
    _take_problem(run, start_of(run.journal.events), None)
    return run


@per_run
def _hold_journal(run: Run) -> Iterator[None]:
    try:
        yield
    finally:
        run.journal.close()


def _open(workspace: Workspace, settings: Settings, journal: Journal, user: User) -> Run:
    run = Run(settings, workspace, journal, journal.redactor, user)
    _hold_journal(run)
    note_presence(workspace.repo, run.id)
    # What debuggers that were killed have left.
    remove_abandoned(workspace)
    clear_litter(workspace)
    sweep()
    return run


def _take_problem(run: Run, started: RunStarted, scenario: Scenario | None) -> None:
    run.leader, run.url, run.scenario = started.leader, started.url or None, scenario
    if scenario is None and started.problem:
        try:
            run.scenario = restore_scenario(started.problem)
        except InputError as error:
            # The tools that need no request still work without the credential.
            run.scenario_error = error
    if started.command == "fix-tests":
        run.scenario_error = InputError(
            "The copy that this run tried patches on is gone.", "Run fix-tests again."
        )
    for request in run.scenario.requests if run.scenario else ():
        learn_secrets(run.redactor, request)
