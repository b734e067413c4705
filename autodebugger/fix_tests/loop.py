"""The loop of `fix-tests`: attempt, run again, and let the fingerprint say what comes next."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from autodebugger.codebase.patch import Patch
from autodebugger.fix_tests.assertions import goes_on
from autodebugger.fix_tests.checks import CommandChecks
from autodebugger.fix_tests.patch_search import FailureGroup, can_be_searched, is_assertion, search
from autodebugger.fix_tests.reproduction import Reproduced, reproduce
from autodebugger.fix_tests.steps import RepairStep, Standing
from autodebugger.investigation.changes.history import note_history
from autodebugger.journal.agent_names import PLAYBOOK
from autodebugger.journal.facts import Reproduction, Verdict
from autodebugger.journal.facts.changes import CommandRan, Cycle, Escalated, Failure
from autodebugger.journal.findings import best_verdict
from autodebugger.journal.log import facts
from autodebugger.journal.references import at
from autodebugger.journal.rules.failing import fingerprint, next_cycle
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.replica.test_reports import Case
from autodebugger.session.debug_session import DebugSession
from autodebugger.support.deadline import OutOfTime, within
from autodebugger.support.errors import ReplicaError
from autodebugger.support.plaintext import counted, one_line
from autodebugger.target.service import Service
from autodebugger.tools.causal import decide, evaluate

ANY_COMMAND = Scenario(Request("RUN", "the command"), Expectation(json="null"))
"""For a patch that was not aimed at one test. The command's own checks are the right answer."""
MOST_SAME = 3
MOST_ATTEMPTS = 50
_TOGETHER = 8
_BRIEF_SECONDS = 15.0
_NEXT = {
    "first": "",
    "same": "They are the same, so the approach changes.",
    "subset": "The rest come next.",
    "different": "They are different ones, so a new cycle starts.",
}

AskModel = Callable[[DebugSession, RepairStep, float, str], None]
"""Lets a model try patches for some seconds. It is given the event that lists the failures."""


@dataclass(frozen=True)
class Approach:
    name: str
    attempt: Callable[[RepairStep], None]


def fix_tests(
    session: DebugSession, command: Service, budget: float, model: AskModel | None = None
) -> "Loop | None":
    """All that it finds is journalled. It starts no attempt after `budget` seconds of trying."""
    run = session.run
    if reproduced := reproduce(session, command, budget):
        leader, run.leader = run.leader, PLAYBOOK
        try:
            loop = Loop(session, reproduced, budget, model)
            loop.play()
        finally:
            run.leader = leader
        note_history(session)
        return loop
    return None


class Loop:
    def __init__(
        self, session: DebugSession, start: Reproduced, budget: float, model: AskModel | None
    ) -> None:
        self._session, self._start, self._model = session, start, model
        self._deadline = time.monotonic() + budget
        self._checks = CommandChecks(start, session.patches.background)
        self._standing = Standing(Patch(()), start.copy, start.failing(start.copy))
        self._ran = self._record_run(facts(session.run.journal.events, Reproduction)[-1][0].id)
        session.scenario = ANY_COMMAND
        session.replicas.substitute = self._step()
        self._exhausted: set[object] = set()
        self._tried: set[object] = set()
        self._cycle = ""

    def play(self) -> None:
        session, approaches, same = self._session, self._approaches(), 0
        run = session.run
        failing = run.journal.value(at(self._ran, "failing"))
        first = Cycle(fingerprint=fingerprint(failing), change="first", failures=len(failing))
        self._cycle, attempts = run.record(first, [self._ran]).id, 0
        self._tell(first)
        while self._standing.failing:
            if reason := self._reason_to_stop(same, attempts):
                run.record(Escalated(reason=reason, failing=self._failures()), [self._cycle])
                return
            approach, step = approaches[same], self._step()
            approach.attempt(step)
            after = self._take_stock(step, approach.name)
            same, attempts = same + 1 if after.change == "same" else 0, attempts + 1
            if after.failures and same < MOST_SAME:
                self._tell(after)

    @contextmanager
    def following_up(self) -> Iterator[None]:
        """A patch that passes in this block, after the loop has ended, is kept like any other."""
        self._session.replicas.substitute = step = self._step()
        try:
            yield
        finally:
            if step.best:
                self._take_stock(step, "a follow-up")

    def _take_stock(self, step: RepairStep, approach: str) -> Cycle:
        session, ports = self._session, {"before": at(self._ran, "failing")}
        if step.best:
            self._advance(step.best)
        ports["after"] = at(self._ran, "failing")
        after = Cycle(
            **evaluate(session.run, next_cycle, ports),
            failures=len(self._standing.failing),
            approach=approach,
        )
        self._cycle = decide(session.run, after, ports, next_cycle, parents=[self._cycle]).id
        return after

    def _approaches(self) -> Sequence[Approach]:
        together = Approach("a brief search for each kind of failure", self._search_briefly)
        if self._model:
            first, again = ("the model", "the model, asked for another way")
            return together, Approach(first, self._ask_model), Approach(again, self._ask_model)
        return (
            together,
            Approach("a longer search for one test at a time", self._search_singly),
            Approach("a search for two faults in one test", self._search_in_two_steps),
        )

    def _reason_to_stop(self, same: int, attempts: int) -> str:
        if not self._start.shown:
            return f"No patch could be verified. {self._start.detail}"
        if same == MOST_SAME:
            advice = "" if self._model else " A model can try more than the search: see --model."
            return f"{MOST_SAME} approaches in a row left the same failures.{advice}"
        if attempts == MOST_ATTEMPTS:
            return f"{MOST_ATTEMPTS} attempts have not made the command pass."
        return "The budget ran out; --budget gives more." if self._left <= 0 else ""

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _step(self) -> RepairStep:
        return RepairStep(self._start, self._checks, self._standing)

    def _advance(self, best: Standing) -> None:
        session, self._standing = self._session, best
        run = session.run
        verdicts = {event.id: verdict for event, verdict in facts(run.journal.events, Verdict)}
        if best_verdict(run.journal.events) != verdicts[best.event]:  # A later try did less.
            run.record(verdicts[best.event], [best.event])
        session.replicas.substitute = self._step()
        self._ran = self._record_run(best.event)

    def _record_run(self, parent: str) -> str:
        standing = self._standing
        patch = standing.patch.id if standing.patch.changes else ""
        ran = CommandRan(patch=patch, passed=len(standing.run.passed), failing=self._failures())
        return self._session.run.record(ran, [parent]).id

    def _failures(self) -> tuple[Failure, ...]:
        return tuple(
            Failure(name=case.name, error=case.error, message=_first_line(case))
            for case in self._standing.failing.values()
        )

    def _tell(self, cycle: Cycle) -> None:
        failures = f"{counted(cycle.failures, 'failure')}, fingerprint {cycle.fingerprint}."
        self._session.run.say(f"{failures} {_NEXT[cycle.change]}".strip())

    def _kinds(self) -> list[list[Case]]:
        """The tests that crash at one line, or are cases of one function, may share a fault."""
        kinds: dict[object, list[Case]] = {}
        for case in self._standing.run.failing.values():
            if can_be_searched(case) and self._standing.failing.get(case.name) is case:
                kind = case.name.partition("[")[0] if is_assertion(case) else case.frames[-1:]
                kinds.setdefault(kind, []).append(case)
        return list(kinds.values())

    def _search_briefly(self, step: RepairStep) -> None:
        targets = (FailureGroup(tuple(kind[:_TOGETHER])) for kind in self._kinds())
        self._search(step, targets, 1 / 3, _BRIEF_SECONDS)

    def _search_singly(self, step: RepairStep) -> None:
        cases = (kind[n] for n in (0, -1) for kind in self._kinds())
        self._search(step, (FailureGroup((case,)) for case in cases), 2 / 3)

    def _search_in_two_steps(self, step: RepairStep) -> None:
        cases = (kind[0] for kind in self._kinds() if goes_on(kind[0], step.snapshot.tree))
        self._search(step, (FailureGroup((case,), past=True) for case in cases), 1.0)

    def _search(
        self, step: RepairStep, targets: Iterable[FailureGroup], share: float, most: float = 3600.0
    ) -> None:
        """Give `share` of the time that is left to the targets, until one of them is mended."""
        waiting = [*{t.key: t for t in targets if t.key not in self._exhausted}.values()]
        waiting.sort(key=lambda target: target.key in self._tried)
        end = time.monotonic() + share * self._left
        for number, target in enumerate(waiting):
            left = end - time.monotonic()
            if step.reached or (number and left <= 0):
                return
            # Most targets end early, so each may have more than its even share.
            seconds = min(most, left / min(2, len(waiting) - number))
            case = target.cases[0]
            self._session.run.say(f"{case.name}: {_first_line(case)}")
            self._tried.add(target.key)
            try:
                with within(self._left):
                    done = search(self._session.run, step, target, seconds, self._ran)
            except OutOfTime:
                return
            except ReplicaError as error:
                self._session.run.say(str(error), warning=True)
                done = True
            if done:
                self._exhausted.add(target.key)

    def _ask_model(self, step: RepairStep) -> None:
        assert self._model
        self._model(self._session, step, self._left, self._ran)


def _first_line(case: Case) -> str:
    return one_line(case.message.strip().partition("\n")[0], 200)
