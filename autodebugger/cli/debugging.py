"""A problem becomes a run: who leads it, and what is checked before it starts."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.text import Text

from autodebugger.cli.choices import Choices
from autodebugger.cli.output import terminal
from autodebugger.cli.pastruns import note_repo
from autodebugger.cli.sitting import Sitting
from autodebugger.codebase.commit import check_ready
from autodebugger.errors import InputError, UnreachableError
from autodebugger.investigation.problem import Problem
from autodebugger.journal.facts import RunStarted
from autodebugger.plaintext import one_line
from autodebugger.settings import Settings
from autodebugger.tools.run import Run
from autodebugger.tools.runs import redactor_for, start_run
from autodebugger.workspace import Workspace

DEFAULT_BUDGET = 120.0


@dataclass(frozen=True)
class Leader:
    """Who investigates. It speaks only through the run's journal."""

    name: str
    model: str
    investigate: Callable[[Run, Problem, float], None]


def debug_problem(
    problem: Problem,
    settings: Settings,
    workspace: Workspace,
    choices: Choices,
    command: str = "debug",
) -> int:
    """Investigate, show, commit if asked, and take follow-ups. Return the exit status."""
    leader = _leader(settings, choices)
    obstacle = _obstacle_to_committing(workspace, choices)
    redactor = redactor_for(settings)
    redactor.learn(dict(choices.replica_env))
    started = RunStarted(
        command=command,
        repo=str(workspace.repo),
        leader=leader.name,
        model=leader.model,
        objective=problem.objective,
        url=problem.url,
        problem=problem.stored(redactor),
    )
    run = start_run(workspace, settings, started, choices.user(), problem.scenario, redactor)
    note_repo(workspace.repo)
    _introduce(run, problem)
    budget = choices.budget or settings.budget or DEFAULT_BUDGET

    def investigate() -> None:
        if obstacle:
            run.say(f"A fix cannot be committed yet. {obstacle}", warning=True)
        leader.investigate(run, problem, budget)

    return Sitting(run, choices).hold(investigate)


def _leader(settings: Settings, choices: Choices) -> Leader:
    from autodebugger.investigation.playbook import investigate

    if (model := choices.model or settings.model or "none") != "none":
        raise InputError(f"There is no model {model!r}.", "Pass --model none.")
    return Leader("Playbook", "none", investigate)


def _obstacle_to_committing(workspace: Workspace, choices: Choices) -> str:
    """Better said now than after the search. It stops a run that was asked to commit."""
    try:
        check_ready(workspace.repo)
    except UnreachableError as error:
        if choices.commit:
            raise
        return str(error)
    return ""


def _introduce(run: Run, problem: Problem) -> None:
    console, repro = terminal(stderr=True), problem.scenario.repro
    request = f"{repro.method} {problem.url}{repro.path}"
    lines = [(problem.objective or request, "bold")]
    lines += [(request, "dim")] if problem.objective else []
    lines += [(f"in {run.workspace.repo}", "dim")]
    for line, style in lines:
        console.print(Text(one_line(run.redactor.text(line), 400), style), soft_wrap=True)
    console.print()
