"""A failing command becomes a run."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from rich.text import Text

from autodebugger.agents.choice import choose_model
from autodebugger.cli import conversation, debugging
from autodebugger.cli.choices import Choices
from autodebugger.cli.output import terminal
from autodebugger.cli.pastruns import note_repo
from autodebugger.cli.sitting import Sitting
from autodebugger.investigation.failing.loop import Loop, fix_tests
from autodebugger.investigation.failing.referee import Referee
from autodebugger.journal.facts import RunStarted
from autodebugger.plaintext import one_line
from autodebugger.service.suite.running import as_service
from autodebugger.settings import Settings
from autodebugger.tools.run import Run
from autodebugger.tools.runs import start_run
from autodebugger.workspace import Workspace


def fix_command(
    argv: Sequence[str], objective: str, settings: Settings, workspace: Workspace, choices: Choices
) -> int:
    """Repair, show, commit if asked, and take follow-ups. Return the exit status."""
    choices = choices.under(settings)
    settings, repo, here = choices.over(settings), workspace.repo, Path.cwd()
    model = choose_model(settings, choices.model)
    command = as_service(argv, repo, here if here.is_relative_to(repo) else repo)
    obstacle = debugging.obstacle_to_committing(workspace, choices)
    spelled = shlex.join([Path(argv[0]).name, *argv[1:]])
    started = RunStarted(
        command="fix-tests",
        repo=str(repo),
        leader=conversation.LEADER if model else "Playbook",
        model=str(model or "none"),
        objective=objective or f"{spelled} fails",
    )
    run = start_run(workspace, settings, started, choices.user())
    run.redactor.learn(dict(choices.replica_env))
    note_repo(repo)
    lines = [(spelled, "bold"), (f"in {repo}", "dim")]
    lines += [(f"with {model} at {model.host}", "dim")] if model else []
    for line, style in (*lines, ("", "")):
        text = Text(one_line(run.redactor.text(line), 400), style)
        terminal(stderr=True).print(text, soft_wrap=True)
    helped = model and _Helped(run, model, choices)
    budget = (
        choices.budget or settings.budget or (conversation if model else debugging).DEFAULT_BUDGET
    )

    def work() -> None:
        if obstacle:
            run.say(f"A fix cannot be committed yet. {obstacle}", warning=True)
        loop = fix_tests(run, command, budget, helped.ask if helped else None)
        if helped:
            helped.loop = loop

    return (helped or Sitting(run, choices)).hold(work)


class _Helped(conversation.Conversation):
    """A sitting in which the loop leads, and gives the model a turn where the search fails."""

    loop: Loop | None = None

    def follow_up(self, text: str) -> None:
        with self.loop.following_up() if self.loop else nullcontext():
            super().follow_up(text)

    def ask(self, run: Run, referee: Referee, seconds: float, failures: str) -> None:
        from autodebugger.agents.fixing import ask_model

        with self._turn():
            ask_model(run, referee, seconds, failures, self._model, self._speech.write)
