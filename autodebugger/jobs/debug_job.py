"""A problem becomes a run: who leads it, and what is checked before it starts."""

import math
from pathlib import Path

from autodebugger.investigation.changes.inquiry import Inquiry
from autodebugger.investigation.protocol.calibration import calibrate
from autodebugger.jobs.conversation import Conversation, leading_model
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.lifecycle import JobSession
from autodebugger.jobs.opening import announce, obstacle_to_committing, redactor_with
from autodebugger.jobs.options import Options
from autodebugger.jobs.place import named_repo, open_workspace
from autodebugger.journal.facts import RunStarted
from autodebugger.problem.statement import Problem
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.runs import start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support import deadline
from autodebugger.target.discovery import find_service


def debug_service(problem: Problem, repo: Path | None, choices: Options) -> Ending:
    """The main job. With no `repo`, it is found from the process on the problem's port."""
    service = find_service(problem.url, named_repo(repo, choices.consent))
    return debug_problem(problem, *open_workspace(service.repo, choices.consent), choices)


def debug_problem(
    problem: Problem,
    settings: Settings,
    workspace: Workspace,
    choices: Options,
    command: str = "debug",
) -> Ending:
    """Investigate, show, commit if asked, and take follow-ups."""
    choices, settings = choices.settled(settings)
    model = leading_model(settings, choices)
    obstacle = obstacle_to_committing(workspace, choices)
    inquiry = Inquiry.of(
        workspace.repo, bisect=choices.bisect, against=choices.against, repeat=choices.repeat
    )
    redactor = redactor_with(settings, choices)
    started = RunStarted(
        command=command,
        repo=str(workspace.repo),
        leader=Conversation.leader(model, choices),
        model=str(model or "none"),
        specialists=bool(model and settings.specialists),
        objective=problem.objective,
        url=problem.url,
        problem=problem.stored(redactor),
    )
    session = start_session(
        workspace, settings, started, choices.user(), problem.scenario, redactor
    )
    request = f"{problem.scenario.repro.method} {problem.url}{problem.scenario.repro.path}"
    run = session.run
    announce(run, choices, model, *filter(None, (problem.objective, request)))
    conversation = model and Conversation(session, model, choices)

    def diagnose(on: DebugSession) -> None:
        if model and conversation:
            leading = conversation if on is session else Conversation(on, model, choices)
            leading.lead(lambda seconds: play(on, problem, seconds))
        else:
            play(on, problem, inquiry.share(choices.seconds(settings)))

    def work() -> None:
        if obstacle:
            run.say(obstacle, warning=True)
        # A model's turn and a calibration's repeat each have a budget of their own.
        with deadline.within(math.inf if model or choices.calibrate else choices.seconds(settings)):
            inquiry.before(session)
            if choices.calibrate:
                calibrate(session, choices.calibrate, diagnose)
            else:
                diagnose(session)
            inquiry.after(session)

    return (conversation or JobSession(session, choices)).hold(work)


def play(session: DebugSession, problem: Problem, seconds: float) -> None:
    """Run the playbook. It is slow to import, and a run that is refused need not wait for that."""
    from autodebugger.investigation.playbook import investigate

    investigate(session, problem, seconds)
