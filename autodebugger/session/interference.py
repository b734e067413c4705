"""Tells a failure that our own rewriting caused from a bug of the service's."""

import re
from collections.abc import Sequence

from autodebugger.localize.localization import Localization
from autodebugger.problem.exchange import Request, Response
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.reproduction import Baseline
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.support.errors import ReplicaError, UnreachableError

_HOOKS = "__autodebugger_"
_EXCEPTION = re.compile(r"(\w+) in \S+")
_ROUNDS = 4
"""A fault that comes by chance fails every recorded round and no plain one at most once in 256."""


class InterferenceError(UnreachableError):
    """The request fails because it is recorded, so the recording is no evidence."""

    def __init__(self, localization: Localization, proof: str) -> None:
        failure = localization.symptom.exception or f"status {localization.response.status}"
        super().__init__(
            f"Recording this request made it fail with {failure}: {proof}. That is a fault of "
            "Auto Debugger and no bug of the service, whose code has been restored.",
            "The usual reason is code that reads the bytecode of a running frame. On Python 3.12 "
            "or newer, `probe add --engine monitoring` looks inside it and rewrites nothing.",
        )


def check(
    localization: Localization, requests: Sequence[Request], baseline: Baseline | None = None
) -> None:
    """Raise `InterferenceError` if the recorded failure is ours. Nothing is sent to the service.

    `requests` end with the recorded one, and `baseline` is what an unrecorded replica made of them.
    """
    exception = localization.symptom.exception.rpartition(".")[2]
    if any(
        _HOOKS in localization.flow.shown(event).text for event in localization.symptom.traceback
    ):
        raise InterferenceError(localization, "the exception names one of the recorder's hooks")
    if baseline is None or not (exception or localization.response.status >= 400):
        return
    plain = baseline.start.repro
    alike = plain.response.status == localization.response.status and plain.exception in (
        "",
        exception,
    )
    if not alike and _fails_only_recorded(
        baseline.snapshot, requests, localization.response, exception
    ):
        unrecorded = f"raises {plain.exception}" if plain.exception else f"answers {plain.response}"
        raise InterferenceError(
            localization, f"a replica does so only when recorded, and else {unrecorded}"
        )


def _fails_only_recorded(
    snapshot: TreeSnapshot, requests: Sequence[Request], seen: Response, exception: str
) -> bool:
    def fails_alike(trial: Trial) -> bool:
        answer = server.run(trial).answers[-1]
        # A trial names the exception of a crash, if the framework logged one.
        named = _EXCEPTION.fullmatch(answer.text) if answer.crashed and exception else None
        return named[1] == exception if named else answer.status == seen.status

    try:
        with ForkServer.start(snapshot, requests) as server:
            ran = server.run(Trial(requests, seconds=60, cover="")).ran
            recorded = Trial(requests, seconds=60, record={n: [*ran[n]] for n in ran if ran[n]})
            plain = Trial(requests, seconds=60)
            return all(fails_alike(recorded) and not fails_alike(plain) for _ in range(_ROUNDS))
    except (ReplicaError, OSError):
        return False
