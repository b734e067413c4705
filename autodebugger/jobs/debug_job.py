"""The main job: a request that shows a bug."""

from pathlib import Path

from autodebugger.investigation.changes.inquiry import Inquiry
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.job import Job
from autodebugger.jobs.options import Options
from autodebugger.jobs.place import named_repo, open_workspace
from autodebugger.journal.findings import Findings, start_of
from autodebugger.problem.statement import Problem, problem_from_data
from autodebugger.session.debug_session import DebugSession
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support import deadline
from autodebugger.target.discovery import find_service


def debug_service(problem: Problem, repo: Path | None, options: Options) -> Ending:
    """With no `repo`, it is found from the process on the problem's port."""
    service = find_service(problem.url, named_repo(repo, options.consent))
    return debug_problem(problem, *open_workspace(service.repo, options.consent), options)


def debug_problem(
    problem: Problem,
    settings: Settings,
    workspace: Workspace,
    options: Options,
    command: str = "debug",
) -> Ending:
    job = DebugJob(settings, workspace, options)
    job.check_commit()
    job.problem = problem
    job.inquiry = Inquiry.of(
        workspace.repo, bisect=options.bisect, against=options.against, repeat=options.repeat
    )
    repro = problem.scenario.repro
    titles = filter(None, (problem.objective, f"{repro.method} {problem.url}{repro.path}"))
    job.open(command, problem.objective, *titles, problem=problem)
    return job.complete()


class DebugJob(Job):
    problem: Problem | None = None
    """A reopened run has it in its journal."""
    inquiry = Inquiry()

    def work(self) -> None:
        with deadline.within(self.work_seconds()):
            self.inquiry.before(self.session)
            super().work()
            self.inquiry.after(self.session)

    def diagnosis_seconds(self) -> float:
        return self.inquiry.share(super().diagnosis_seconds())

    def play(self, session: DebugSession, seconds: float) -> None:
        session.need_scenario()
        stated = start_of(session.run.journal.events).problem
        play(session, self.problem or problem_from_data(stated, session.url), seconds)

    def go_on(self, found: Findings) -> None:
        if self.conversation and self.options.panel and not found.ending:
            # The panel debates what a finished run has found, and gathers nothing first.
            self.conversation.resume(None, self.message)
        else:
            super().go_on(found)

    def has_more_to_try(self, found: Findings) -> bool:
        return bool(found.started.problem) and super().has_more_to_try(found)


def play(session: DebugSession, problem: Problem, seconds: float) -> None:
    """Run the playbook. It is slow to import, and a run that is refused need not wait for that."""
    from autodebugger.investigation.playbook import investigate

    investigate(session, problem, seconds)
