"""Runs trials on all cores: on forks of warm replicas, or where that fails, by cold starts."""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Self

from autodebugger.codebase.patch import Patch
from autodebugger.codebase.text import Edit
from autodebugger.errors import AutoDebuggerError, ReplicaError
from autodebugger.service.exchange import Request, Response, Scenario
from autodebugger.service.recording import Recording
from autodebugger.service.replica import Blueprint
from autodebugger.service.trials import SWITCH, TIMED_OUT, ForkServer, Outcome, Scope, Trial

MAX_LANES = 8
MAX_RECORDED_BYTES = 2_500_000
MAX_RECORDED_FILE = 300_000
"""Of a file none of whose functions ran in a request: such a file is a table."""
_LEAST_SECONDS = 0.15

Runner = Callable[[Trial], Outcome]


class Lab:
    """Trials of one scenario. A lane is a replica of its own, so that trials share no data."""

    def __init__(self, blueprint: Blueprint, scenario: Scenario, cleanup: ExitStack) -> None:
        self.blueprint = blueprint
        self.scenario = scenario
        self.failing = (*scenario.setup, scenario.repro)
        self.lanes = min(MAX_LANES, _cores())
        self.trials = 0
        self.cold = ""
        """Why trials have to restart the service; empty when they fork."""
        self.can_import = False
        """Whether a fork can import the repo's modules anew."""
        self.answer = TIMED_OUT
        """The repro's answer with no edit."""
        self.seconds = 30.0
        """The time that the failing requests get."""
        self._cleanup = cleanup
        self._lock = threading.Lock()
        self._idle: queue.LifoQueue[Runner] = queue.LifoQueue()
        self._pool = ThreadPoolExecutor(self.lanes, "trial")
        self._scope: Scope | None = None

    @classmethod
    @contextmanager
    def open(cls, blueprint: Blueprint, scenario: Scenario, symptom: Response) -> Iterator[Self]:
        """`symptom` is what a replica that started cold answered. Forks must answer the same."""
        with ExitStack() as cleanup:
            lab = cls(blueprint, scenario, cleanup)
            try:
                lab._start(symptom)
                yield lab
            finally:
                lab._pool.shutdown(wait=False, cancel_futures=True)

    @staticmethod
    def scout(blueprint: Blueprint, requests: Sequence[Request]) -> list[str]:
        """The files whose functions these requests run."""
        with ForkServer.start(blueprint, requests) as server:
            ran = server.run(Trial(requests, seconds=60, scout=True)).ran
        return [name for name in ran if ran[name]]

    def run(self, trial: Trial) -> Outcome:
        runner = self._idle.get()
        try:
            self.trials += 1
            try:
                return runner(trial)
            except (ReplicaError, OSError) as error:  # The edit took its trial server down.
                runner = self._cold if self.cold else self._new_lane()
                return Outcome([TIMED_OUT] * len(trial.requests), invalid=str(error))
        finally:
            self._idle.put(runner)

    def submit(self, trial: Trial) -> Future[Outcome]:
        return self._pool.submit(self.run, trial)

    def run_all(self, trials: Iterable[Trial]) -> list[Outcome]:
        return list(self._pool.map(self.run, trials))

    def scope(self) -> Scope:
        """The functions that the failing requests run, within the size of one recording."""
        if self._scope is None:
            trial = Trial(self.failing, seconds=30 * self.seconds, scout=True)
            ran = self.run(replace(trial, fresh=self.can_import)).ran
            sizes = {name: (self.blueprint.tree / name).stat().st_size for name in ran}
            idle = {name: not any(ran[name].values()) for name in ran}
            self._scope, room = {}, MAX_RECORDED_BYTES
            for name in sorted(ran, key=lambda name: (idle[name], sizes[name])):
                if sizes[name] <= (min(room, MAX_RECORDED_FILE) if idle[name] else room):
                    self._scope[name] = sorted(ran[name])
                    room -= sizes[name]
        return self._scope

    def record(self, trial: Trial) -> Recording:
        """Record a trial's requests, and the import before them where a fork can repeat it."""
        seconds = 10 + 100 * self.seconds
        outcome = self.run(
            replace(trial, record=self.scope(), fresh=self.can_import, seconds=seconds)
        )
        if outcome.recording is None:
            why = outcome.invalid or outcome.answers[-1].text
            raise ReplicaError(f"The request could not be recorded on a replica: {why}.")
        return outcome.recording

    def _start(self, symptom: Response) -> None:
        plain = Trial(self.failing, seconds=self.seconds)
        try:
            lanes = list(self._pool.map(lambda _: self._new_lane(), range(self.lanes)))
            checks = self._pool.map(lambda lane: lane(plain), lanes)
            outcome = min(checks, key=lambda outcome: sum(a.ms for a in outcome.answers))
            if not self._shows(outcome, symptom):
                raise ReplicaError(f"a fork of it answers {outcome.answers[-1]}")
        except (AutoDebuggerError, OSError, AttributeError) as error:  # No `fork`, no `mkfifo`.
            self.cold, self.answer = str(error), symptom
            lanes = [self._cold] * self.lanes
        else:
            self.answer = outcome.answers[-1]
            self.seconds = _LEAST_SECONDS + 4 * sum(a.ms for a in outcome.answers) / 1000
            fresh = replace(plain, fresh=True, seconds=10 * self.seconds)
            imports = list(self._pool.map(lambda lane: lane(fresh), lanes))
            self.can_import = all(self._shows(outcome, symptom) for outcome in imports)
        for lane in lanes:
            self._idle.put(lane)

    def _shows(self, outcome: Outcome, symptom: Response) -> bool:
        return not outcome.invalid and outcome.answers[-1].same_as(symptom)

    def _new_lane(self) -> Runner:
        with ExitStack() as lane:
            server = lane.enter_context(ForkServer.start(self.blueprint, self.scenario.requests))
            with self._lock:
                self._cleanup.enter_context(lane.pop_all())
        return server.run

    def _cold(self, trial: Trial) -> Outcome:
        if (
            trial.record is not None
            or trial.scout
            or any(SWITCH in edit.new for edit in trial.edits)
        ):
            return Outcome([TIMED_OUT] * len(trial.requests), invalid="it needs a fork")
        edits = [Edit(edit.path, edit.start, edit.end, edit.new) for edit in trial.edits]
        with self.blueprint.start(Patch.of(self.blueprint.tree, edits), runtime=False) as replica:
            return Outcome([replica.send(request, trial.seconds) for request in trial.requests])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
