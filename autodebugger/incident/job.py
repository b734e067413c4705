"""An incident becomes a run, or goes on: who leads it, and where it looks."""

from contextlib import suppress
from pathlib import Path

from autodebugger.agents.choice import Model
from autodebugger.incident.playbook import investigate_incident
from autodebugger.incident.scope import with_sources
from autodebugger.investigation.protocol.calibration import calibrate
from autodebugger.jobs.conversation import Conversation, Driver, Leader, leading_model, speech
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.lifecycle import JobSession
from autodebugger.jobs.opening import announce, obstacle_to_committing, redactor_with, reopen
from autodebugger.jobs.options import Options
from autodebugger.jobs.place import find_project, named_repo
from autodebugger.journal.agent_names import PLAYBOOK, SUPERVISOR
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts, latest
from autodebugger.problem.statement import Problem
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.runs import start_session
from autodebugger.settings import Consent, Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.target.discovery import find_service


def project_of(given: Path | None, service: str, consent: Consent | None) -> Path:
    """The folder that was named, else the service's repo, else the current repo or folder."""
    if given and not given.is_dir():
        raise InputError(f"--project {given} is not a folder.", "Name the service's source folder.")
    folder = named_repo(given, consent)
    if service and not folder:
        with suppress(UnreachableError, InputError):
            return find_service(service).repo
    return find_project(folder or Path.cwd())


def run_incident(
    text: str,
    opened: IncidentOpened,
    problem: Problem | None,
    settings: Settings,
    workspace: Workspace,
    choices: Options,
    command: str = "incident",
) -> Ending:
    """Investigate, show, commit if asked, and take follow-ups."""
    choices, settings = choices.settled(with_sources(settings, opened))
    model = leading_model(settings, choices)
    if choices.commit:
        obstacle_to_committing(workspace, choices)
    redactor = redactor_with(settings, choices)
    if problem:
        opened = opened.model_copy(update={"problem": problem.stored(redactor)})
    started = RunStarted(
        command=command,
        repo=str(workspace.repo),
        leader=_Supervised.leader(model, choices),
        model=str(model or "none"),
        objective=text,
    )
    session = start_session(workspace, settings, started, choices.user(), redactor=redactor)
    run = session.run
    run.record(opened, [run.journal.events[0].id])
    announce(run, choices, model, text)
    conversation = model and _Supervised(session, model, choices)

    def diagnose(on: DebugSession) -> None:
        if not latest(on.run.journal.events, IncidentOpened):  # A repeat of a calibration.
            on.run.record(opened, [on.run.journal.events[0].id])
        if model and conversation:
            leading = conversation if on is session else _Supervised(on, model, choices)
            leading.lead(lambda seconds: investigate_incident(on, seconds, problem))
        else:
            investigate_incident(on, choices.seconds(settings), problem)

    times = choices.calibrate
    return (conversation or JobSession(session, choices)).hold(
        lambda: calibrate(session, times, diagnose) if times else diagnose(session)
    )


def resume(
    run_id: str,
    settings: Settings,
    workspace: Workspace,
    choices: Options,
    model: Model | None,
    url: str | None,
    message: str | None,
) -> Ending:
    """What was cut short is gathered again. Hypotheses keep the states that they had."""
    session = reopen(run_id, settings, workspace, choices)
    run = session.run
    event, opened = facts(run.journal.events, IncidentOpened)[-1]
    run.settings = with_sources(run.settings, opened)
    found = Findings.of(run.journal.events)
    if url:
        session.url = url
        run.record(opened.model_copy(update={"service": url}), [event.id])
    choices.audience.introduce(run, f"Resuming {run.id}: {found.title}")

    def play(seconds: float) -> None:
        investigate_incident(session, seconds)

    def look_again() -> None:
        if (found.ending or choices.budget or url) and found.outcome != "fixed":
            play(choices.seconds(settings))

    if model:
        conversation = _Supervised(session, model, choices)
        return conversation.hold(lambda: conversation.resume(play, message))
    run.leader = PLAYBOOK
    return JobSession(session, choices).hold(look_again)


class _SupervisorDriver(Driver):
    name = SUPERVISOR

    def leader(
        self, session: DebugSession, model: Model, choices: Options, budget: float
    ) -> Leader:
        from autodebugger.incident.supervisor import Supervisor

        return Supervisor(session, model, budget, speech(choices, model))


class _Supervised(Conversation):
    DRIVER = _SupervisorDriver()
