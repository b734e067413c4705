"""The replica that takes a run's hand-made requests and probes, and keeps its state."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Lock

from autodebugger.problem.exchange import Request
from autodebugger.replica import Replica
from autodebugger.session.replicas import blueprint, reproduce_on_replica
from autodebugger.session.run import Run, per_run


@dataclass
class _Playground:
    lock: Lock = field(default_factory=Lock)
    running: ExitStack = field(default_factory=ExitStack)
    replica: Replica | None = None
    setup: tuple[Request, ...] = ()

    def close(self) -> None:
        self.replica = None
        self.running.close()


@per_run
def _playground(run: Run) -> Iterator[_Playground]:
    held = _Playground()
    with held.running:
        yield held


@contextmanager
def playground(run: Run) -> Iterator[tuple[Replica, ExitStack]]:
    """The replica, after the setup requests, and a stack that is unwound just before it ends."""
    # The copy is taken first, so that it is removed after the replica that runs from it.
    plan = reproduce_on_replica(run, None).blueprint if run.scenario else blueprint(run)
    held, setup = _playground(run), run.scenario.setup if run.scenario else ()
    with held.lock:
        if held.replica is None or held.setup != setup:
            held.close()
            replica = held.running.enter_context(plan.start())
            for step in setup:
                replica.send(step, run.settings.request_timeout)
            held.replica, held.setup = replica, setup
        yield held.replica, held.running


def close_playground(run: Run) -> None:
    """The next request gets a fresh replica."""
    held = _playground(run)
    with held.lock:
        held.close()
