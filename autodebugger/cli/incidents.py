"""An incident becomes a run, or goes on: who leads it, and where it looks."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.text import Text

from autodebugger.agents.choice import Model
from autodebugger.agents.incident import SUPERVISOR
from autodebugger.cli.choices import Choices
from autodebugger.cli.conversation import Conversation, leader_of, leading_model
from autodebugger.cli.debugging import DEFAULT_BUDGET, obstacle_to_committing
from autodebugger.cli.output import terminal
from autodebugger.cli.pastruns import note_repo
from autodebugger.cli.sitting import Sitting
from autodebugger.investigation.incident.opening import with_sources
from autodebugger.investigation.incident.playbook import investigate_incident
from autodebugger.investigation.problem import Problem
from autodebugger.investigation.protocol.calibration import calibrate
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts, latest
from autodebugger.plaintext import one_line
from autodebugger.settings import Settings
from autodebugger.tools.run import Run
from autodebugger.tools.runs import redactor_for, reopen_run, start_run
from autodebugger.workspace import Workspace

if TYPE_CHECKING:
    from autodebugger.agents.orchestrator import Orchestrator
    from autodebugger.agents.panel.chair import Panel


def run_incident(
    text: str,
    opened: IncidentOpened,
    problem: Problem | None,
    settings: Settings,
    workspace: Workspace,
    choices: Choices,
    command: str = "incident",
) -> int:
    """Investigate, show, commit if asked, and take follow-ups. Return the exit status."""
    choices = choices.under(settings)
    settings = with_sources(choices.over(settings), opened)
    model = leading_model(settings, choices)
    if choices.commit:
        obstacle_to_committing(workspace, choices)
    redactor = redactor_for(settings)
    redactor.learn(dict(choices.replica_env))
    if problem:
        opened = opened.model_copy(update={"problem": problem.stored(redactor)})
    started = RunStarted(
        command=command,
        repo=str(workspace.repo),
        leader=_leader(choices) if model else "Playbook",
        model=str(model or "none"),
        objective=text,
    )
    run = start_run(workspace, settings, started, choices.user(), redactor=redactor)
    run.record(opened, [run.journal.events[0].id])
    note_repo(workspace.repo)
    where = [f"in {workspace.repo}", *([f"with {model} at {model.host}"] if model else [])]
    _introduce(run, text, *where)

    def diagnose(each: Run) -> None:
        if not latest(each.journal.events, IncidentOpened):  # A repeat of a calibration.
            each.record(opened, [each.journal.events[0].id])
        if not model:
            investigate_incident(each, _budget(each, choices), problem)
        elif each is run:
            assert conversation
            conversation.lead(problem)
        else:
            _Supervised(each, model, choices).lead(problem)

    conversation = model and _Supervised(run, model, choices)
    times = choices.calibrate
    return (conversation or Sitting(run, choices)).hold(
        lambda: calibrate(run, times, diagnose) if times else diagnose(run)
    )


def resume_incident(
    run_id: str,
    settings: Settings,
    workspace: Workspace,
    choices: Choices,
    model: Model | None,
    url: str | None,
    message: str | None,
) -> int:
    """What was cut short is gathered again. Hypotheses keep the states that they had."""
    run = reopen_run(workspace, choices.over(settings), run_id, choices.user())
    run.redactor.learn(dict(choices.replica_env))
    event, opened = facts(run.journal.events, IncidentOpened)[-1]
    run.settings = with_sources(run.settings, opened)
    found = Findings.of(run.journal.events)
    if url:
        run.url = url
        run.record(opened.model_copy(update={"service": url}), [event.id])
    _introduce(run, f"Resuming {run.id}: {found.title}")
    if model:
        conversation = _Supervised(run, model, choices)
        return conversation.hold(lambda: conversation.go_on(message))
    run.leader = "Playbook"

    def look_again() -> None:
        if (found.ending or choices.budget or url) and found.outcome != "fixed":
            investigate_incident(run, _budget(run, choices))

    return Sitting(run, choices).hold(look_again)


class _Supervised(Conversation):
    """A sitting that the supervisor leads, or a panel."""

    def __init__(self, run: Run, model: Model, choices: Choices) -> None:
        super().__init__(run, model, choices)
        run.leader = _leader(choices)

    def lead(self, problem: Problem | None) -> None:
        with self._turn() as leader:
            leader.lead(self._playbook(problem))

    def go_on(self, message: str | None) -> None:
        with self._turn() as leader:
            if message:
                leader.follow_up(message)
            elif not leader.has_begun:
                leader.lead(self._playbook(None))
            elif not leader.has_answered:
                leader.go_on()

    def _playbook(self, problem: Problem | None) -> Callable[[float], None]:
        return lambda seconds: investigate_incident(self._run, seconds, problem)

    def _leader(self, budget: float) -> "Orchestrator | Panel":
        from autodebugger.agents.incident.supervisor import Supervisor

        if self._choices.panel:
            return super()._leader(budget)
        return Supervisor(self._run, self._model, budget, self._speech.write)


def _leader(choices: Choices) -> str:
    return leader_of(choices) if choices.panel else SUPERVISOR


def _budget(run: Run, choices: Choices) -> float:
    return choices.budget or run.settings.budget or DEFAULT_BUDGET


def _introduce(run: Run, title: str, *about: str) -> None:
    console = terminal(stderr=True)
    for line, style in [(title, "bold"), *((each, "dim") for each in about)]:
        console.print(Text(one_line(run.redactor.text(line), 400), style), soft_wrap=True)
    console.print()
