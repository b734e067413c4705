"""A past run goes on: where its service is, who leads it, and what is left to do."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from autodebugger.jobs import example
from autodebugger.jobs.conversation import Conversation, driver_for, leading_model
from autodebugger.jobs.debug_job import play
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.lifecycle import JobSession
from autodebugger.jobs.opening import reopen
from autodebugger.jobs.options import Options
from autodebugger.jobs.pastruns import find_run
from autodebugger.jobs.place import workspace_at
from autodebugger.journal.agent_names import PLAYBOOK
from autodebugger.journal.facts import ProblemSet
from autodebugger.journal.findings import Findings, start_of
from autodebugger.journal.presence import is_attended
from autodebugger.problem.address import split_url
from autodebugger.problem.statement import problem_from_data
from autodebugger.session.debug_session import DebugSession
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.tools import features

_COMMANDS_THAT_LEAD = ("debug", "demo", "fix-tests", "incident")
"""The run of an MCP client or of `tool` is open to other processes while it lasts."""


def resume_run(
    repo: Path | None, name: str, choices: Options, url: str | None, message: str | None
) -> Ending:
    past = find_run(repo, name)
    events, started = past.events(), past.outline.started
    is_ours = started.command in _COMMANDS_THAT_LEAD and not Findings.of(events).finished
    if is_ours and is_attended(past.repo, past.id, elsewhere=True):
        raise RefusedError(
            f"The run {past.id} is still at work in another process.",
            f"Wait for it or stop it. `autodebugger show {past.id}` shows how far it is.",
        )
    settings, workspace = workspace_at(past.repo, choices.consent)
    used = features.features_of(events)
    if "panel" in used and (choices.model or "").strip().lower() != "none":
        choices = replace(choices, panel=True)
    settings, choices = driver_for(choices).restore(settings, choices, events)
    model = leading_model(settings, choices, events)
    if message and not model:
        raise InputError("This run has no model to give a message to.", "Name one with --model.")
    if choices.specialists is None and started.specialists:
        choices = replace(choices, specialists=True)
    choices, settings = choices.settled(settings)
    url = split_url(url)[0] if url else None
    for kind in used:
        if resume := getattr(features.load(kind, "job"), "resume", None):
            ending: Ending = resume(past.id, settings, workspace, choices, model, url, message)
            return ending

    with ExitStack() as stack:
        if started.command == "demo" and not url and example.is_scratch(past.repo):
            stage = stack.enter_context(example.serving(past.repo, settings))
            url = stage.wake(started.problem).url
            settings, workspace = stage.settings, stage.workspace
            choices = replace(choices, allowed=choices.allowed | example.ALLOWED)
        session = take_up(past.id, settings, workspace, choices, url)
        found = Findings.of(session.run.journal.events)
        if model:
            conversation = Conversation(session, model, choices)
            # The panel debates what a finished run has found, and gathers nothing first.
            first = None if choices.panel and not found.ending else partial(_play, session)
            return conversation.hold(lambda: conversation.resume(first, message))
        session.run.leader = PLAYBOOK
        return JobSession(session, choices).hold(lambda: _search_again(session, found, choices))


def take_up(
    run_id: str, settings: Settings, workspace: Workspace, choices: Options, url: str | None
) -> DebugSession:
    """Reopen a run, and introduce it. `url` is where its service is now."""
    session = reopen(run_id, settings, workspace, choices)
    run = session.run
    found = Findings.of(run.journal.events)
    if url and url != session.url:
        session.url = url
        run.record(ProblemSet(url=url, problem=found.started.problem))
    choices.audience.introduce(run, f"Resuming {run.id}: {found.title}")
    return session


def _search_again(session: DebugSession, found: Findings, choices: Options) -> None:
    """The playbook keeps its trials in memory, so a search that was cut short starts over."""
    unfinished = found.ending or choices.budget
    if found.started.problem and unfinished and found.outcome != "fixed":
        _play(session, choices.seconds(session.run.settings))


def _play(session: DebugSession, seconds: float) -> None:
    session.need_scenario()
    play(
        session,
        problem_from_data(start_of(session.run.journal.events).problem, session.url),
        seconds,
    )
