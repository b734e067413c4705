"""A program that holds a job whose work is a list of tool calls.

The step "wait" waits to be stopped, "ask" asks the user, and "crash" is a fault of ours.
"""

import json
import sys
import time
from pathlib import Path

from autodebugger.cli import prepare_process
from autodebugger.console.terminal import Terminal
from autodebugger.investigation.toolbox import all_tools
from autodebugger.jobs.job import Job
from autodebugger.jobs.options import Options
from autodebugger.jobs.place import open_workspace
from autodebugger.journal.facts import RunStarted
from autodebugger.problem.statement import problem_from_data
from autodebugger.session.runs import start_session
from autodebugger.support.interrupts import interruptible
from autodebugger.tools.dispatch import dispatch


def program(url, problem, steps, **options):
    return [sys.executable, __file__, url, *map(json.dumps, (problem, options, steps))]


def main(url, stated, flags, steps):
    problem = problem_from_data(stated, url)
    front_end = Terminal(as_json=flags.pop("format", "text") == "json")
    options = Options(front_end, allowed=frozenset({"unconfined"}), **flags)
    settings, workspace = open_workspace(Path.cwd())
    started = RunStarted(command="debug", repo=str(workspace.repo), url=url)
    session = start_session(workspace, settings, started, options.user(), problem.scenario)

    def work():
        for step in steps:
            if step == "wait":
                session.run.say("Waiting to be stopped")
                # A signal that comes just before a sleep is handled only after it.
                for _ in range(3000):
                    time.sleep(0.1)
            elif step == "ask":
                session.run.say(f"Heard {session.run.user.ask('What is wrong?')}")
            elif step == "crash":
                raise KeyError("our own slip")
            else:
                dispatch(session, *step, among=all_tools())

    job = Job(session.run.settings, session.run.workspace, options)
    job.session, job.work = session, work
    with interruptible():
        return job.complete().status


if __name__ == "__main__":
    prepare_process()
    sys.exit(main(sys.argv[1], *map(json.loads, sys.argv[2:])))
