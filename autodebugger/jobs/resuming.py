"""A past run goes on: where its service is, who leads it, and what is left to do."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from autodebugger.errors import InputError, RefusedError
from autodebugger.investigation.problem import problem_from_data
from autodebugger.jobs import example
from autodebugger.jobs.choices import Choices
from autodebugger.jobs.conversation import Conversation, leading_model
from autodebugger.jobs.debugging import play
from autodebugger.jobs.opening import reopen
from autodebugger.jobs.pastruns import find_run
from autodebugger.jobs.place import workspace_at
from autodebugger.jobs.sitting import Ending, Sitting
from autodebugger.journal.agent_names import PANEL, PLAYBOOK
from autodebugger.journal.facts import ModelCall, ProblemSet
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.facts.panel import PanelSeated
from autodebugger.journal.findings import Findings, start_of
from autodebugger.journal.log import latest
from autodebugger.journal.presence import is_attended
from autodebugger.service.address import split_url
from autodebugger.tools.run import Run

_COMMANDS_THAT_LEAD = ("debug", "demo", "fix-tests", "incident")
"""The run of an MCP client or of `tool` is open to other processes while it lasts."""


def resume_run(
    repo: Path | None, name: str, choices: Choices, url: str | None, message: str | None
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
    seated = latest(events, PanelSeated)
    if (seated or started.leader == PANEL) and (choices.model or "").strip().lower() != "none":
        choices = replace(choices, panel=True)
    if not choices.model and not seated:
        had = (latest(events, ModelCall) or started).model
        # A panel that has yet to sit takes its models from the settings, where they name any.
        named = choices.panel and (had == "none" or settings.model)
        choices = replace(choices, model=None if named else had)
    model = leading_model(settings, choices, events)
    if message and not model:
        raise InputError("This run has no model to give a message to.", "Name one with --model.")
    if choices.specialists is None and started.specialists:
        choices = replace(choices, specialists=True)
    choices, settings = choices.settled(settings)
    url = split_url(url)[0] if url else None
    if seated and "prompt_language" not in settings.model_fields_set:
        settings = settings.model_copy(update={"prompt_language": seated.language})
    if latest(events, IncidentOpened):
        from autodebugger.incident.job import resume_incident

        return resume_incident(past.id, settings, workspace, choices, model, url, message)

    with ExitStack() as stack:
        if started.command == "demo" and not url and example.is_scratch(past.repo):
            stage = stack.enter_context(example.serving(past.repo, settings))
            url = stage.wake(started.problem).url
            settings, workspace = stage.settings, stage.workspace
            choices = replace(choices, allowed=choices.allowed | example.ALLOWED)
        run = reopen(past.id, settings, workspace, choices)
        found = Findings.of(run.journal.events)
        if url and url != run.url:
            run.url = url
            run.record(ProblemSet(url=url, problem=found.started.problem))
        choices.audience.introduce(run, f"Resuming {run.id}: {found.title}")

        if model and (message or started.command != "fix-tests"):
            conversation = Conversation(run, model, choices)
            if choices.panel and not seated and not message and not found.ending:
                return conversation.hold(conversation.debate)
            return conversation.hold(lambda: conversation.resume(partial(_play, run), message))
        run.leader = PLAYBOOK
        return Sitting(run, choices).hold(lambda: _search_again(run, found, choices))


def _search_again(run: Run, found: Findings, choices: Choices) -> None:
    """The playbook keeps its trials in memory, so a search that was cut short starts over."""
    unfinished = found.ending or choices.budget
    if found.started.problem and unfinished and found.outcome != "fixed":
        _play(run, choices.seconds(run.settings))


def _play(run: Run, seconds: float) -> None:
    run.need_scenario()
    play(run, problem_from_data(start_of(run.journal.events).problem, run.url), seconds)
