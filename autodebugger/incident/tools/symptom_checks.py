"""Looking for a symptom before and after a remediation."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from autodebugger.incident.diagnostics.http_get import parse_url
from autodebugger.incident.remediations import RemedyStep, filled
from autodebugger.incident.tools.diagnostics import get_url
from autodebugger.problem.exchange import Expectation, Response
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.settings.diagnostics import Remediation, SymptomCheck
from autodebugger.support.errors import RefusedError, UnreachableError

_GOOD_IN_A_ROW = 3
_PAUSE = 1.0


class SymptomState(BaseModel, frozen=True):
    symptom: Literal["present", "absent", "unknown"]
    detail: str = ""


@dataclass(frozen=True)
class SymptomWatch:
    text: str
    """What it does, as a person is shown it."""
    fault: Callable[[], str]
    """Looks once, and says what is wrong; empty when nothing is."""
    repeatable: bool = True

    def wait(self, seconds: float) -> SymptomState:
        """Wait for the symptom to go. One good answer may be luck, so it takes several."""
        deadline, good = time.monotonic() + seconds, 0
        while good < (_GOOD_IN_A_ROW if self.repeatable else 1):
            try:
                fault, again = self.fault(), self.repeatable
            except UnreachableError as error:  # As a service is, while it restarts.
                fault, again = error.problem, True
            except RefusedError as error:
                return SymptomState(symptom="unknown", detail=error.problem)
            good = 0 if fault else good + 1
            if fault and (not again or time.monotonic() >= deadline):
                return SymptomState(symptom="present", detail=fault)
            time.sleep(_PAUSE * bool(fault))
        return SymptomState(symptom="absent")


def watch_for(
    session: DebugSession, action: Remediation, values: Mapping[str, str]
) -> SymptomWatch | None:
    """By the action's own check, or else by the run's failing request."""
    run = session.run
    if action.check and action.check.url:
        return _by_url(run, action.check, filled(action.check.url, values))
    if action.check:
        step = RemedyStep.of(
            action.check.command, values, action.host, run.settings, run.workspace.repo
        )
        return _by_command(run, step)
    if (scenario := session.scenario) is None or not session.url:
        return None
    repro = scenario.repro

    def fault() -> str:
        # Whoever approves the remediation is shown this check, and asked before it is polled.
        with nullcontext() if repro.may_change_data else session.live.repeating(repro):
            # A hang is an answer here: as an error, it would be taken for a restart and sent again.
            return scenario.expect.missed_by(session.live.send(repro, may_hang=True))

    return SymptomWatch(f"{repro} to {session.url}", fault, repeatable=not repro.may_change_data)


def _by_url(run: Run, check: SymptomCheck, url: str) -> SymptomWatch:
    own_host = parse_url(url).netloc.decode()

    def fault() -> str:
        got = get_url(run, url, (own_host, *run.settings.http_hosts))
        if got.status is None:
            return got.detail
        answer = Response(got.status, got.body, ms=got.ms)
        if check.status is None and got.status >= 300:
            return f"got {answer}"
        return Expectation(check.status, text=check.text, ms=check.max_ms).missed_by(answer)

    return SymptomWatch(f"GET {url}", fault)


def _by_command(run: Run, step: RemedyStep) -> SymptomWatch:
    def fault() -> str:
        output = step.run(run.settings.diagnostic_timeout)
        return output.ending if output.exit_status != 0 else ""

    return SymptomWatch(step.text, fault)
