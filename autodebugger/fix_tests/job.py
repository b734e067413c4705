"""A failing command becomes a run."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from autodebugger.agents.choice import Model, choose_model
from autodebugger.fix_tests.command import as_service
from autodebugger.fix_tests.loop import Loop, fix_tests
from autodebugger.fix_tests.steps import Step
from autodebugger.jobs.conversation import Conversation, Driver, Leader, speech
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.lifecycle import JobSession
from autodebugger.jobs.opening import announce, obstacle_to_committing, redactor_with
from autodebugger.jobs.options import Options
from autodebugger.jobs.place import open_workspace
from autodebugger.jobs.resuming import take_up
from autodebugger.journal.agent_names import PLAYBOOK
from autodebugger.journal.facts import RunStarted
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.runs import start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace


def fix_command(argv: Sequence[str], objective: str, repo: Path | None, choices: Options) -> Ending:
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
    session = start_session(workspace, settings, started, choices.user(), redactor=redactor)
    run = session.run
    announce(run, choices, model, spelled)
    helped = model and _Helped(session, model, choices)

    def work() -> None:
        if obstacle:
            run.say(obstacle, warning=True)
        budget = choices.seconds(settings, with_model=bool(model))
        loop = fix_tests(session, command, budget, helped.ask if helped else None)
        if helped:
            helped.loop = loop

    return (helped or JobSession(session, choices)).hold(work)


def resume(
    run_id: str,
    settings: Settings,
    workspace: Workspace,
    choices: Options,
    model: Model | None,
    url: str | None,
    message: str | None,
) -> Ending:
    """The loop is not taken up again. The run can still be committed, and its model asked."""
    session = take_up(run_id, settings, workspace, choices, url)
    if model and message:
        helped = _Helped(session, model, choices)
        return helped.hold(lambda: helped.follow_up(message))
    session.run.leader = PLAYBOOK
    return JobSession(session, choices).hold(lambda: None)


class _FixerDriver(Driver):
    def leader(
        self, session: DebugSession, model: Model, choices: Options, budget: float
    ) -> Leader:
        from autodebugger.fix_tests.fixer import Fixer

        return Fixer(session, model, budget, speech(choices, model))


class _Helped(Conversation):
    """A session in which the loop leads, and gives the model a turn where the search fails."""

    DRIVER = _FixerDriver()
    loop: Loop | None = None

    def follow_up(self, text: str) -> None:
        with self.loop.following_up() if self.loop else nullcontext():
            super().follow_up(text)

    def ask(self, session: DebugSession, step: Step, seconds: float, failures: str) -> None:
        from autodebugger.fix_tests.fixer import ask_model

        with self._turn():
            ask_model(
                session, step, seconds, failures, self._model, speech(self._choices, self._model)
            )
