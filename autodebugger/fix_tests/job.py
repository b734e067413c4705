"""A failing command becomes a run."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from autodebugger.agents.choice import choose_model
from autodebugger.fix_tests.loop import Loop, fix_tests
from autodebugger.fix_tests.referee import Referee
from autodebugger.fix_tests.suite.running import as_service
from autodebugger.jobs.choices import Choices
from autodebugger.jobs.conversation import Conversation
from autodebugger.jobs.opening import announce, obstacle_to_committing, redactor_with
from autodebugger.jobs.place import open_workspace
from autodebugger.jobs.sitting import Ending, Sitting
from autodebugger.journal.facts import RunStarted
from autodebugger.tools.run import Run
from autodebugger.tools.runs import start_run


def fix_command(argv: Sequence[str], objective: str, repo: Path | None, choices: Choices) -> Ending:
    """Repair, show, commit if asked, and take follow-ups."""
    settings, workspace = open_workspace(repo, choices.consent)
    choices, settings = choices.settled(settings)
    repo, here = workspace.repo, Path.cwd()
    model = choose_model(settings, choices.model)
    command = as_service(argv, repo, here if here.is_relative_to(repo) else repo)
    obstacle = obstacle_to_committing(workspace, choices)
    spelled = shlex.join([Path(argv[0]).name, *argv[1:]])
    started = RunStarted(
        command="fix-tests",
        repo=str(repo),
        leader=Conversation.leader(model, choices),
        model=str(model or "none"),
        objective=objective or f"{spelled} fails",
    )
    redactor = redactor_with(settings, choices)
    run = start_run(workspace, settings, started, choices.user(), redactor=redactor)
    announce(run, choices, model, spelled)
    helped = model and _Helped(run, model, choices)

    def work() -> None:
        if obstacle:
            run.say(obstacle, warning=True)
        budget = choices.seconds(settings, with_model=bool(model))
        loop = fix_tests(run, command, budget, helped.ask if helped else None)
        if helped:
            helped.loop = loop

    return (helped or Sitting(run, choices)).hold(work)


class _Helped(Conversation):
    """A sitting in which the loop leads, and gives the model a turn where the search fails."""

    loop: Loop | None = None

    def follow_up(self, text: str) -> None:
        with self.loop.following_up() if self.loop else nullcontext():
            super().follow_up(text)

    def ask(self, run: Run, referee: Referee, seconds: float, failures: str) -> None:
        from autodebugger.fix_tests.agent import ask_model

        with self._turn():
            ask_model(run, referee, seconds, failures, self._model, self._speak)
