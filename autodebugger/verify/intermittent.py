"""Replays for a fault that comes and goes, where one right answer may be luck."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import CheckResult
from autodebugger.journal.facts.changes import Repeated
from autodebugger.problem.exchange import Scenario
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.observation import Observation, observe, observe_all
from autodebugger.replica.reproduction import Start
from autodebugger.verify.verdict import CheckName, Doubt, DoubtKind
from autodebugger.verify.verifier import Verification

MAX_REPLAYS = 2000
_LEAST_REPLAYS = 30
_LUCK = 0.0001
"""How likely a patch that does nothing may be to pass every replay."""


def replays_needed(failed: Sequence[bool]) -> int:
    """How many right answers in a row show that a fault with this record is gone."""
    enough = math.ceil(math.log(_LUCK) / math.log(1 - sum(failed) / len(failed)))
    return min(MAX_REPLAYS, max(enough, len(failed), _LEAST_REPLAYS))


def answers_to(
    snapshot: TreeSnapshot, scenario: Scenario, times: int, patch: Patch | None = None
) -> Iterator[Observation]:
    """A fresh replica's answers to the failing request, sent again and again."""
    timeout = snapshot.settings.request_timeout
    with snapshot.start(patch, runtime=False) as replica:
        observe_all(replica, scenario.setup, timeout)
        for _ in range(times):
            yield (seen := observe(replica, scenario.repro, timeout))
            if not seen.response.status:
                return


def once_it_fails(start: Start, scenario: Scenario, repeated: Repeated) -> Start:
    """The start, with an answer that shows the symptom if repeating the request gives one."""
    answers = answers_to(start.snapshot, scenario, replays_needed(repeated.failed))
    judged = (seen for seen in answers if not seen.response.diverged)
    wrong = (seen for seen in judged if not scenario.expect.met_by(seen.response))
    return replace(start, repro=next(wrong, start.repro))


def replay_repeatedly(
    snapshot: TreeSnapshot, repeated: Repeated, verification: Verification
) -> CheckResult:
    """After one right answer, the replay is passed only by many more in a row."""
    scenario, times = verification.problem.scenario, replays_needed(repeated.failed)
    first = verification.results[CheckName.REPLAY]
    if first.result != "passed":
        return first
    for number, seen in enumerate(answers_to(snapshot, scenario, times, verification.patch), 1):
        if call := seen.response.diverged:
            why = f"With the patch, repeat {number} diverged: it {call}."
            verification.doubts.append(Doubt(DoubtKind.DIVERGED, why))
            return CheckName.REPLAY.skipped(why)
        if missed := scenario.expect.missed_by(seen.response):
            return CheckName.REPLAY.failed(
                f"With the patch the fault still comes: repeat {number} {missed}."
            )
    return CheckName.REPLAY.passed(f"{first.detail} It was right {times} times in a row.")
