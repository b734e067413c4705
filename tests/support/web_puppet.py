"""A command for the web server to start: a real job, whose only work is to ask."""

import sys
from pathlib import Path

from autodebugger.cli import web_page
from autodebugger.jobs.job import Job
from autodebugger.jobs.options import Options
from autodebugger.journal.facts import RunStarted
from autodebugger.session.runs import start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.interrupts import interruptible


def main(page):
    repo = next(Path(word[7:]) for word in sys.argv if word.startswith("--repo="))
    options, started = Options(page), RunStarted(command="incident", repo=str(repo), leader="Panel")
    session = start_session(Workspace.of(repo), Settings(), started, options.user())
    page.introduce(session.run, "")

    def work():
        session.run.say(f"first pause: {page.ask_between_rounds('Evidence?')}")
        session.run.say(f"answer: {session.run.user.ask('Which one?')}")
        session.run.approve("new_request", "Send it?")
        session.run.say(f"second pause: {page.ask_between_rounds('Evidence?')}")
        session.run.approve("new_request", "Send another?")

    job = Job(session.run.settings, session.run.workspace, options)
    job.session, job.work = session, work
    with interruptible():
        sys.exit(job.complete().status)


if __name__ == "__main__":
    main(web_page.connect())
