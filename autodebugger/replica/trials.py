"""Trials: requests sent to an edited fork of a warm replica. `runtime/trials/` is the other end."""

import json
import os
import select
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from autodebugger.problem.exchange import FRAMING, Request, Response
from autodebugger.problem.recording import Recording
from autodebugger.problem.request_builder import as_bytes
from autodebugger.replica import Replica, TreeSnapshot
from autodebugger.replica.instance import again_if_killed
from autodebugger.replica.replay import read_effects
from autodebugger.replica.stores.interface import Write
from autodebugger.support.deadline import check
from autodebugger.support.deadline import left as time_left
from autodebugger.support.errors import ReplicaError
from autodebugger.target.runtime_commands import RuntimeCommand

SWITCH = "__autodebugger_switch__()"
"""A condition for edits to use: true at the evaluations that the trial has `chosen`."""
TIMED_OUT = Response(0, "it did not finish in time")
MAX_BATCH_BYTES = 2**24
"""Of the answers of the trials that share a fork, which are all in memory at once."""
_SILENT = "The replica's trial server stopped answering."
_START_SECONDS = 8
_IN_FLIGHT_SECONDS = 0.03
"""For the last command of a trial that was killed to reach its store."""
_SLACK_SECONDS = 120
"""Beyond its own deadline, a trial may have much to compile."""

Quiet = Callable[[Response], Response]
"""Takes out of an answer what differs between any two runs."""
Scope = Mapping[str, Sequence[int]]
"""By file, the first lines of functions."""


class EditLike(Protocol):
    """What a trial needs to know of an edit."""

    @property
    def path(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def new(self) -> str: ...


@dataclass(frozen=True)
class Trial:
    """Requests, sent in order to a service that has just started, with edits in its code."""

    requests: Sequence[Request]
    edits: Sequence[EditLike] = ()
    seconds: float = 10.0
    fresh: bool = False
    """Import the repo's modules anew. Edits outside functions do that anyway."""
    chosen: Sequence[int] | None = None
    """The evaluations of `SWITCH` that are true, from the first request on; `None` for all."""
    conditions: Sequence[str] = ()
    """Evaluated wherever `SWITCH` is."""
    cover: str | None = None
    """Find out which functions and lines run, in the files whose paths begin so."""
    exits: tuple[str, int, int] | None = None
    """Instead, watch the calls that leave the repo from a file, between a first and a last line."""
    record: Scope | None = None
    outline: bool = False
    """Record no import, and of objects only their types."""
    record_seconds: float | None = None
    """How much recording may slow each request, before it is cut short."""


@dataclass
class Outcome:
    answers: list[Response] = field(default_factory=list)
    """One for each request."""
    invalid: str = ""
    """Why the edited code did not load."""
    rows: list[tuple[bool, str]] = field(default_factory=list)
    """For each evaluation of `SWITCH`: its value, and `1`, `0` or `?` for each condition."""
    count: int = 0
    """How often `SWITCH` was evaluated."""
    ran: dict[str, dict[int, bool]] = field(default_factory=dict)
    """By file and first line, whether a function ran in a request, rather than only at import."""
    steady: dict[str, list[int]] = field(default_factory=dict)
    """By file, the lines that the last two requests ran equally often."""
    lines: list[list[int]] = field(default_factory=list)
    """For each request, the lines that it ran in the watched files."""
    returned: list[list[int]] = field(default_factory=list)
    """For each request, a digest of each thing that a function of the repo returned in it."""
    exits: dict[str, bool] = field(default_factory=dict)
    """For each function that the watched lines called, whether it ever returned."""
    wrote: bool = False
    """Whether it changed a file or a store."""
    writes: list[Write] = field(default_factory=list)
    """The rows and keys that it changed in the copies of the stores."""
    recording: Recording | None = None


class ForkServer:
    """One warm replica that runs one trial at a time."""

    def __init__(self, replica: Replica, jobs: int, answers: int) -> None:
        self._replica, self._jobs, self._answers = replica, jobs, answers
        self._import_seconds = 10.0
        self._largest_answer = 1

    @classmethod
    @contextmanager
    def start(cls, snapshot: TreeSnapshot, requests: Sequence[Request]) -> Iterator[Self]:
        """It loads beforehand whatever `requests` make the service load."""
        with ExitStack() as cleanup:
            yield again_if_killed(lambda: cls._started(snapshot, requests, cleanup))

    @classmethod
    def _started(
        cls, snapshot: TreeSnapshot, requests: Sequence[Request], cleanup: ExitStack
    ) -> Self:
        replica = cleanup.enter_context(snapshot.start())
        pipes = {name: str(replica.workspace.control / name) for name in ("jobs", "answers")}
        ends = []
        # Opened both ways, a pipe opens at once, whether or not the other end ever comes.
        for pipe, mode in zip(pipes.values(), (os.O_RDWR, os.O_RDONLY), strict=True):
            os.mkfifo(pipe, 0o600)
            ends.append(os.open(pipe, mode | os.O_NONBLOCK))
            cleanup.callback(os.close, ends[-1])
        with RuntimeCommand.placed(
            replica.workspace, replica.pids, kind="trials", **pipes
        ) as command:
            response = replica.send(Request("GET", "/", (command.mark,)))
        if response.status != 204:
            raise ReplicaError("The replica has no WSGI or ASGI application that we can see.")
        server = cls(replica, *ends)
        # Warming up for a new import only saves time later, so a short budget cuts it short.
        fresh_seconds = min(_START_SECONDS + server._import_seconds, 0.1 + time_left() / 10)
        first = Trial(requests, seconds=_START_SECONDS)
        server._send(first, warm_up=True, fresh_seconds=fresh_seconds)
        if server._read(_SLACK_SECONDS)["stuck"]:
            raise ReplicaError("A fork of the replica gives no answer.")
        replica.data.reset()
        return server

    def run(self, trial: Trial) -> Outcome:
        self._send(trial)
        answer = self._read(self._patience(trial, len(trial.requests)))
        outcome = self._outcome(trial, answer["reports"])
        outcome.writes = self._reset(answer["reports"])
        outcome.wrote = bool(answer["wrote"] or outcome.writes)
        return outcome

    def screen(self, trials: Sequence[Trial], quiet: Quiet) -> list[Outcome | None]:
        """Run trials of the same requests in one fork. One with `None` has yet to be run."""
        if len(trials) > (most := max(1, MAX_BATCH_BYTES // self._largest_answer)):
            return [*self.screen(trials[:most], quiet), *[None] * (len(trials) - most)]
        first = trials[0]
        self._send(first, batch=[{"edits": _by_file(t.edits), "chosen": t.chosen} for t in trials])
        answer = self._read(self._patience(first, len(trials) + 2))
        reports = [report["each"] for report in answer["reports"] if "each" in report]
        done = [None if each is None else self._outcome(first, each) for each in reports]
        if self._reset(answer["reports"]) or not done or answer["wrote"]:
            return [None] * len(trials)
        before, *outcomes = done
        if len(outcomes) < len(trials):
            outcomes.append(self._outcome(first, []))  # This one took the fork down.
        elif outcomes[len(trials) :] and not _same(before, outcomes.pop(), quiet):
            outcomes = []
        return outcomes + [None] * (len(trials) - len(outcomes))

    def _reset(self, reports: list[dict[str, Any]]) -> list[Write]:
        data = self._replica.data
        if data.instances and not (reports and reports[-1].keys() & {"rows", "tape", "invalid"}):
            time.sleep(_IN_FLIGHT_SECONDS)
        return data.reset()

    def _patience(self, trial: Trial, steps: int) -> float:
        return 5 * steps * (trial.seconds + self._import_seconds) + _SLACK_SECONDS

    def _send(self, trial: Trial, **more: object) -> None:
        requests = [
            (r.method, r.path, _headers(r), r.body.decode("latin-1")) for r in trial.requests
        ]
        job = vars(trial) | more | {"edits": _by_file(trial.edits), "requests": requests}
        self._replica.data.begin()
        job["import_seconds"] = self._import_seconds
        left = memoryview(json.dumps(job).encode() + b"\n")
        while left:
            self._wait_for(self._jobs, select.POLLOUT, time.monotonic() + _SLACK_SECONDS)
            left = left[os.write(self._jobs, left) :]

    def _outcome(self, trial: Trial, reports: list[dict[str, Any]]) -> Outcome:
        outcome = Outcome()
        for report in reports:
            if "answer" in report:
                status, text, ms = report["answer"]
                effects = read_effects(report.get("effects", ()))
                outcome.answers.append(Response(status, text, ms=ms, effects=effects))
                self._largest_answer = max(self._largest_answer, len(text))
            elif "invalid" in report:
                outcome.invalid = report["invalid"]
            elif "tape" in report:
                outcome.recording = Recording.read(report["tape"])
            elif "rows" in report:
                outcome.rows, outcome.count = report["rows"], report["count"]
            elif "exits" in report:
                outcome.exits = report["exits"]
            elif "ran" in report:
                outcome.steady = report["steady"]
                outcome.lines, outcome.returned = report["lines"], report["returned"]
                for name, functions in report["ran"].items():
                    outcome.ran[name] = {int(line): ran for line, ran in functions.items()}
            elif trial.fresh and not (trial.edits or trial.record) and trial.cover is None:
                self._import_seconds = 0.3 + 3 * report["import_seconds"]
        outcome.answers += [TIMED_OUT] * (len(trial.requests) - len(outcome.answers))
        return outcome

    def _read(self, seconds: float) -> Any:
        chunks, deadline = [b""], time.monotonic() + seconds
        while not chunks[-1].endswith(b"\n"):
            self._wait_for(self._answers, select.POLLIN, deadline)
            chunks.append(os.read(self._answers, 1 << 20))
            if not chunks[-1]:
                self._replica.check_running(patient=True)
                raise ReplicaError(_SILENT)
        return json.loads(b"".join(chunks))

    def _wait_for(self, pipe: int, event: int, deadline: float) -> None:
        poll = select.poll()
        poll.register(pipe, event)
        while not poll.poll(200):
            check()
            self._replica.check_running()
            if time.monotonic() > deadline:
                raise ReplicaError(_SILENT)


def _headers(request: Request) -> list[tuple[str, str]]:
    """As our client sends them, in Latin-1: a service may echo them, or sign them."""
    headers = [(name, value) for name, value in request.headers if name.lower() not in FRAMING]
    headers.append(("Connection", "close"))
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        headers.append(("Content-Length", str(len(request.body))))
    return [(name, as_bytes(value).decode("latin-1")) for name, value in headers]


def _by_file(edits: Sequence[EditLike]) -> dict[str, list[tuple[int, int, str]]]:
    by_file = defaultdict(list)
    for edit in edits:
        by_file[edit.path].append((edit.start, edit.end, edit.new))
    return by_file


def _same(one: Outcome | None, other: Outcome | None, quiet: Quiet) -> bool:
    return bool(one and other and quiet(one.answers[-1]).same_as(quiet(other.answers[-1])))
