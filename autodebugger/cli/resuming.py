"""A past run goes on: where its service is, who leads it, and what is left to do."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from autodebugger.agents.panel.roles import PANEL
from autodebugger.cli import example
from autodebugger.cli.choices import Choices
from autodebugger.cli.conversation import Conversation, leading_model
from autodebugger.cli.debugging import DEFAULT_BUDGET
from autodebugger.cli.output import terminal
from autodebugger.cli.pastruns import find_run
from autodebugger.cli.place import workspace_at
from autodebugger.cli.sitting import Sitting
from autodebugger.errors import InputError, RefusedError
from autodebugger.investigation.problem import Problem, problem_from_data
from autodebugger.journal.facts import ModelCall, ProblemSet
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.facts.panel import PanelSeated
from autodebugger.journal.findings import Findings, start_of
from autodebugger.journal.log import latest
from autodebugger.journal.presence import is_attended
from autodebugger.plaintext import one_line
from autodebugger.service.address import split_url
from autodebugger.tools.run import Run
from autodebugger.tools.runs import reopen_run

_COMMANDS_THAT_LEAD = ("debug", "demo", "fix-tests", "incident")
"""The run of an MCP client or of `tool` is open to other processes while it lasts."""


def resume_run(
    repo: Path | None, name: str, choices: Choices, url: str | None, message: str | None
) -> int:
    """Return the exit status."""
    past = find_run(repo, name)
    events, started = past.events(), past.outline.started
    is_ours = started.command in _COMMANDS_THAT_LEAD and not Findings.of(events).finished
    if is_ours and is_attended(past.repo, past.id, elsewhere=True):
        raise RefusedError(
            f"The run {past.id} is still at work in another process.",
            f"Wait for it or stop it. `autodebugger show {past.id}` shows how far it is.",
        )
    settings, workspace = workspace_at(past.repo, ask=not choices.yes)
    choices = choices.under(settings)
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
    url = split_url(url)[0] if url else None
    if seated and "prompt_language" not in settings.model_fields_set:
        settings = settings.model_copy(update={"prompt_language": seated.language})
    if latest(events, IncidentOpened):
        from autodebugger.cli.incidents import resume_incident

        return resume_incident(past.id, settings, workspace, choices, model, url, message)

    with ExitStack() as stack:
        if started.command == "demo" and not url and example.is_scratch(past.repo):
            stage = stack.enter_context(example.serving(past.repo, ask=not choices.yes))
            url = stage.wake(started.problem).url
            language = {"prompt_language": settings.prompt_language}
            settings, workspace = stage.settings.model_copy(update=language), stage.workspace
            choices = replace(choices, allowed=choices.allowed | {"attach", "repeat"})
        run = reopen_run(workspace, choices.over(settings), past.id, choices.user())
        run.redactor.learn(dict(choices.replica_env))
        found = Findings.of(run.journal.events)
        if url and url != run.url:
            run.url = url
            run.record(ProblemSet(url=url, problem=found.started.problem))
        title = Text(one_line(f"Resuming {run.id}: {found.title}", 400) + "\n", "bold")
        terminal(stderr=True).print(title, soft_wrap=True)

        if model and (message or started.command != "fix-tests"):
            conversation = Conversation(run, model, choices)
            if choices.panel and not seated and not message and not found.ending:
                return conversation.hold(conversation.debate)
            return conversation.hold(lambda: conversation.resume(lambda: _problem(run), message))
        run.leader = "Playbook"
        return Sitting(run, choices).hold(lambda: _search_again(run, found, choices))


def _search_again(run: Run, found: Findings, choices: Choices) -> None:
    """The playbook keeps its trials in memory, so a search that was cut short starts over."""
    from autodebugger.investigation.playbook import investigate

    unfinished = found.ending or choices.budget
    if found.started.problem and unfinished and found.outcome != "fixed":
        investigate(run, _problem(run), choices.budget or run.settings.budget or DEFAULT_BUDGET)


def _problem(run: Run) -> Problem:
    run.need_scenario()
    return problem_from_data(start_of(run.journal.events).problem, run.url)
