"""The command's first run, in the user's repo, and the same run in a confined copy."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from autodebugger.fix_tests.command import pytest_command, run_in_copy, run_in_place, whole_command
from autodebugger.journal.facts import Reproduction
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.start_command import REPO, StartCommand
from autodebugger.replica.test_reports import WHOLE_COMMAND, Case, CommandRun
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.stores import allowance_of
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted, one_line
from autodebugger.target.service import Service

MAX_FAILURES = 5000
_USAGE_ERROR, _NO_TESTS = 4, 5


@dataclass(frozen=True)
class Reproduced:
    """A command that fails in the user's repo, and how it does in an unpatched copy."""

    snapshot: TreeSnapshot
    command: StartCommand
    live: CommandRun
    copy: CommandRun

    @property
    def shown(self) -> dict[str, Case]:
        """The failures that the copy shows too."""
        errors = {name: case.error for name, case in self.live.failing.items()}
        return {n: case for n, case in self.copy.failing.items() if errors.get(n) == case.error}

    def failing(self, run: CommandRun) -> dict[str, Case]:
        """What the user would see fail, going by a run in a copy.

        A test that fails only when confined does not count, and one whose failure the copy does
        not show can never be seen to pass.
        """
        shown = self.shown
        unseen = {name: case for name, case in self.live.failing.items() if name not in shown}
        excused = self.copy.failing.keys() - shown.keys()
        return {name: case for name, case in run.failing.items() if name not in excused} | unseen

    @property
    def detail(self) -> str:
        shown, failing = len(self.shown), counted(len(self.live.failing), "failure")
        if shown == len(self.live.failing):
            return f"An unpatched copy shows the same {failing} as the repo."
        last = one_line(self.copy.output.strip().rpartition("\n")[2], 200)
        why = (
            self.snapshot.origin.copies.missed
            or self.copy.refusal
            or "A failure may come and go, or need what a copy lacks, as `.git`."
        )
        ending = f" In the copy the command ends with: {last}" if last and not shown else ""
        return (
            f"The repo has {failing}, and an unpatched copy shows {shown or 'none'}. {why}{ending}"
        )


def reproduce(session: DebugSession, command: Service, budget: float) -> Reproduced | None:
    """`None` when the command passes."""
    run = session.run
    allowance, start = allowance_of(run), run.journal.events[0].id
    seconds = max(run.settings.test_timeout, budget)
    settings = run.settings.model_copy(update={"test_timeout": seconds})
    snapshot = session.resources.enter_context(TreeSnapshot.take(command, settings, allowance))
    run.say("Running the command.")
    live = run_in_place(command, seconds)
    _refuse_misuse(live)
    if not live.failing:
        detail = "The command passes, so there is nothing to fix."
        run.record(Reproduction(status="not_reproduced", detail=detail), [start])
        return None
    if live.sessions and snapshot.paths.portable(live.sessions[0].python).startswith(REPO):
        # The command has only now made its environment, which no copy may take for code.
        made = replace(command, python=Path(live.sessions[0].python))
        snapshot = session.resources.enter_context(TreeSnapshot.take(made, settings, allowance))
    whole = whole_command(snapshot := session.replicas.cleared(snapshot))
    commands = [whole]
    for pytest in live.sessions[:1]:
        run.redactor.learn(pytest.env)
        direct = pytest_command(snapshot, pytest)
        snapshot = replace(snapshot, origin=replace(snapshot.origin, command=direct))
        # A launcher such as uv may want to write outside the copy. The pytest under it does not.
        commands += [direct] * (len(live.sessions) == 1)
    copier = session.replicas.copier
    if allowance.addresses:  # Other stores show themselves by being refused.
        copier.copy(snapshot, ())
    for each in commands:
        reproduced = Reproduced(snapshot, each, live, run_in_copy(snapshot, each, None, Event()))
        if copier.copy_what_was_refused(snapshot, ()):
            reproduced = replace(reproduced, copy=run_in_copy(snapshot, each, None, Event()))
        if reproduced.shown:
            break
    if reproduced.shown and reproduced.command is not whole:
        run.say("The command does not run in a copy, so the pytest that it starts is run instead.")
    status = "confirmed" if reproduced.shown else "failed"
    run.record(Reproduction(status=status, detail=reproduced.detail), [start])
    return reproduced


def _refuse_misuse(live: CommandRun) -> None:
    if len(live.failing) > MAX_FAILURES:
        raise InputError(
            f"The command has {len(live.failing):,} failures, and the most is {MAX_FAILURES:,}.",
            "Narrow it to some of the files.",
        )
    if live.failing.keys() != {WHOLE_COMMAND}:
        return
    error = re.search(r"^(?:ERROR: (?!usage:)|\S+: error: )(.*)", live.output, re.M)
    if live.status == _USAGE_ERROR and error:
        raise InputError(f"pytest does not take that command: {error[1]}.")
    if live.status == _NO_TESTS and live.sessions:
        raise InputError("pytest found no tests to run.", "Check the command's paths and filters.")
    if missing := re.fullmatch(r"\S+: (No module named \S+)\s*", live.output):
        raise InputError(f"The command does not start: {missing[1]}.", "Use the project's Python.")
