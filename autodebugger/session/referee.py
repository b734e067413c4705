"""Who judges a run's patches where one replayed request is not enough."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import Verdict
from autodebugger.journal.facts.changes import Repeated
from autodebugger.journal.log import latest
from autodebugger.replica import TreeSnapshot
from autodebugger.replica.reproduction import Baseline
from autodebugger.session.debug_session import DebugSession, per_run
from autodebugger.verify.intermittent import RepeatingVerifier
from autodebugger.verify.verifier import Verifier


class Judge(Protocol):
    """Stands in for the live service in a run that has none, such as one on failing tests."""

    @property
    def blueprint(self) -> TreeSnapshot: ...

    @property
    def verifier(self) -> Verifier: ...

    def judge(
        self, session: DebugSession, patch: Patch, doubt: str, parents: Iterable[str]
    ) -> Verdict:
        """Verify a patch to the blueprint's tree, save it, and journal the verdict."""


@per_run
def _appointed(session: DebugSession) -> Iterator[list[Judge]]:
    yield []


def appoint(session: DebugSession, referee: Judge) -> None:
    _appointed(session)[:] = [referee]
    session.replicas.substitute = referee


def referee_of(session: DebugSession) -> Judge | None:
    return next(iter(_appointed(session)), None)


def verifier_for(session: DebugSession, baseline: Baseline) -> Verifier:
    run = session.run
    repeated = latest(run.journal.events, Repeated)
    if repeated and repeated.intermittent:
        return RepeatingVerifier(baseline, session.need_scenario(), run.redactor, repeated)
    return Verifier(baseline, session.need_scenario(), run.redactor)
