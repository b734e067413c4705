"""A problem becomes a run: who leads it, and what is checked before it starts."""

from rich.text import Text

from autodebugger.agents.choice import Model
from autodebugger.cli.choices import Choices
from autodebugger.cli.conversation import Conversation, leader_of, leading_model
from autodebugger.cli.output import terminal
from autodebugger.cli.pastruns import note_repo
from autodebugger.cli.sitting import Sitting
from autodebugger.codebase.commit import check_ready
from autodebugger.errors import UnreachableError
from autodebugger.investigation.changes.inquiry import Inquiry
from autodebugger.investigation.problem import Problem
from autodebugger.investigation.protocol.calibration import calibrate
from autodebugger.journal.facts import RunStarted
from autodebugger.plaintext import one_line
from autodebugger.settings import Settings
from autodebugger.tools.run import Run
from autodebugger.tools.runs import redactor_for, start_run
from autodebugger.workspace import Workspace

DEFAULT_BUDGET = 120.0


def debug_problem(
    problem: Problem,
    settings: Settings,
    workspace: Workspace,
    choices: Choices,
    command: str = "debug",
) -> int:
    """Investigate, show, commit if asked, and take follow-ups. Return the exit status."""
    choices = choices.under(settings)
    settings = choices.over(settings)
    model = leading_model(settings, choices)
    obstacle = obstacle_to_committing(workspace, choices)
    inquiry = Inquiry.of(
        workspace.repo, bisect=choices.bisect, against=choices.against, repeat=choices.repeat
    )
    redactor = redactor_for(settings)
    redactor.learn(dict(choices.replica_env))
    started = RunStarted(
        command=command,
        repo=str(workspace.repo),
        leader=leader_of(choices) if model else "Playbook",
        model=str(model or "none"),
        specialists=bool(model and settings.specialists),
        objective=problem.objective,
        url=problem.url,
        problem=problem.stored(redactor),
    )
    run = start_run(workspace, settings, started, choices.user(), problem.scenario, redactor)
    note_repo(workspace.repo)
    _introduce(run, problem, model)
    conversation = model and Conversation(run, model, choices)

    def diagnose(on: Run) -> None:
        from autodebugger.investigation.playbook import investigate as play

        if model and conversation:
            (conversation if on is run else Conversation(on, model, choices)).investigate(problem)
        else:
            play(on, problem, choices.budget or settings.budget or DEFAULT_BUDGET)

    def investigate() -> None:
        if obstacle:
            run.say(f"A fix cannot be committed yet. {obstacle}", warning=True)
        inquiry.before(run)
        if choices.calibrate:
            calibrate(run, choices.calibrate, diagnose)
        else:
            diagnose(run)
        inquiry.after(run)

    return (conversation or Sitting(run, choices)).hold(investigate)


def obstacle_to_committing(workspace: Workspace, choices: Choices) -> str:
    """Better said now than after the search. It stops a run that was asked to commit."""
    try:
        check_ready(workspace.repo)
    except UnreachableError as error:
        if choices.commit:
            raise
        return str(error)
    return ""


def _introduce(run: Run, problem: Problem, model: Model | None) -> None:
    console, repro = terminal(stderr=True), problem.scenario.repro
    request = f"{repro.method} {problem.url}{repro.path}"
    lines = [(problem.objective or request, "bold")]
    lines += [(request, "dim")] if problem.objective else []
    lines += [(f"in {run.workspace.repo}", "dim")]
    lines += [(f"with {model} at {model.host}", "dim")] if model else []
    for line, style in lines:
        console.print(Text(one_line(run.redactor.text(line), 400), style), soft_wrap=True)
    console.print()
