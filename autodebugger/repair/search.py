"""The search for a patch: the likeliest edit of the likeliest statement first, on all cores."""

import heapq
import itertools
import re
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial

from autodebugger.codebase.patch import Patch
from autodebugger.codebase.text import Edit
from autodebugger.evidence.answers import distance
from autodebugger.evidence.code import Place
from autodebugger.evidence.experiments import Bench, Intervention, runnable
from autodebugger.evidence.lab import Lab
from autodebugger.evidence.ranking import Clue
from autodebugger.evidence.study import Study
from autodebugger.evidence.survey import Survey
from autodebugger.repair import guards
from autodebugger.repair.cheats import cheats
from autodebugger.repair.combining import at_sibling_sites, combined
from autodebugger.repair.scene import Scene
from autodebugger.repair.templates import Candidate, candidates
from autodebugger.service.exchange import Response
from autodebugger.service.trials import Outcome, Trial

MAX_SURVIVORS = 60
_RIVAL_SHARE = 0.3
"""Once a patch passes, the search goes on down to this share of its promise."""
_RIVAL_SECONDS = 12.0
_CLOSER = 0.8
"""An answer counts as closer when it is within this share of the unpatched one's distance."""
_MAX_HALVES = 12
_BATCH = 32
_LITERAL = re.compile(r"""\d{2,}|'[^'\n]+'|"[^"\n]+"|except .*""")


@dataclass(frozen=True)
class Survivor:
    """A candidate that gives the right answer and keeps the passing requests passing."""

    candidate: Candidate
    promise: float


@dataclass(frozen=True)
class Finding:
    """An experiment that gave the right answer."""

    intervention: Intervention
    chosen: tuple[int, ...] | None
    promise: float


@dataclass(order=True)
class _Work:
    urgency: float
    number: int
    trial: Trial = field(compare=False)
    then: Callable[[Outcome], None] = field(compare=False)
    shares: int = field(default=0, compare=False)
    """How many more times it may be put in a fork with others."""


class Search:
    """Every trial leaves a clue in the study, so the ranking is better afterwards."""

    def __init__(self, lab: Lab, study: Study, survey: Survey) -> None:
        self.survivors: list[Survivor] = []
        self.findings: list[Finding] = []
        self.tried: dict[Place, int] = {}
        """How many edits and experiments each statement has had."""
        self._lab, self._study = lab, study
        self._scenario = lab.scenario
        self._everything = (*lab.failing, *(each.request for each in lab.scenario.passing))
        self._before = lab.run(
            Trial(self._everything, seconds=1 + lab.seconds * len(self._everything) * 4)
        )
        self._seconds = (
            0.1 + lab.seconds + 4 * sum(answer.ms for answer in self._before.answers) / 1000
        )
        self._working = survey.sorted_by_symptom(lab, study)[0][:20] if lab.answer.crashed else []
        self._distance = distance(lab.answer, self._scenario.expect)
        self._waiting = [(s.place, _promise_of(n)) for n, s in enumerate(study.suspects())][::-1]
        self._queue: list[_Work] = []
        self._numbers = itertools.count()
        self._known: set[tuple[Edit, ...]] = set()
        self._scenes: dict[Place, Scene] = {}
        self._halves: list[tuple[Candidate, float]] = []

    @property
    def exhausted(self) -> bool:
        return not self._queue and not self._waiting

    def run(self, deadline: float, tick: Callable[[], None] = lambda: None) -> None:
        """Search until `deadline` on the monotonic clock. It can be called again to go on."""
        running: dict[Future[list[Outcome | None]], list[_Work]] = {}
        known = len(self.survivors)
        try:
            while time.monotonic() < deadline and len(self.survivors) < known + MAX_SURVIVORS:
                found = self.survivors[known:]
                least = _RIVAL_SHARE * max((survivor.promise for survivor in found), default=0.0)
                if found:
                    deadline = min(deadline, time.monotonic() + _RIVAL_SECONDS)
                while len(running) < 2 * self._lab.lanes and (batches := self._batches(least)):
                    for batch in batches:
                        running[self._lab.submit([work.trial for work in batch])] = batch
                if not running:
                    break
                for done in wait(running, 0.5, FIRST_COMPLETED).done:
                    self._finish(running.pop(done), done.result())
                tick()
        finally:
            for future, batch in running.items():
                future.cancel()
                self._finish(batch, [None] * len(batch))

    def _finish(self, batch: list[_Work], outcomes: list[Outcome | None]) -> None:
        for work, outcome in zip(batch, outcomes, strict=True):
            if outcome is not None:
                work.then(outcome)
            else:
                work.shares -= 1 if any(outcomes) else 2
                heapq.heappush(self._queue, work)

    def _batches(self, least: float) -> list[list[_Work]]:
        """The most urgent work, with what can share a fork in one batch."""
        shared: list[_Work] = []
        alone: list[list[_Work]] = []
        while len(shared) < _BATCH and len(alone) < 4 and (work := self._next(least)):
            if work.shares > 0:
                shared.append(work)
            else:
                alone.append([work])
        return alone + [shared] * bool(shared)

    def _next(self, least: float) -> _Work | None:
        while self._waiting and self._waiting[-1][1] > max(
            least, -self._queue[0].urgency if self._queue else 0
        ):
            self._open(*self._waiting.pop())
        return (
            heapq.heappop(self._queue) if self._queue and -self._queue[0].urgency > least else None
        )

    def _add(
        self, promise: float, trial: Trial, then: Callable[[Outcome], None], at: Place | None = None
    ) -> None:
        """`at` is the one place that the trial edits, if it may share a fork."""
        shares = 3 * (at in self._lab.steady and not trial.fresh)
        heapq.heappush(self._queue, _Work(-promise, next(self._numbers), trial, then, shares))

    def _open(self, place: Place, promise: float) -> None:
        statement = self._study.code.statement(place)
        if statement is None:
            return
        scene = self._scenes[place] = Scene(self._study, statement)
        for candidate in sorted(candidates(scene), key=lambda candidate: -candidate.weight):
            self._propose(candidate, promise * candidate.weight)
            if both := at_sibling_sites(candidate, scene):
                self._propose(both, promise * both.weight)
        interventions = Bench(self._study.observed, statement).every(scene.crashed)
        for intervention in interventions if not self._lab.cold else ():
            for number, chosen in enumerate(intervention.choices(scene.crashed)):
                worth = promise * intervention.weight * (0.8 if number < 2 else 0.45)
                trial = self._trial([intervention.switched], chosen=chosen)
                self._add(
                    worth, trial, partial(self._experimented, intervention, chosen, promise), place
                )

    def _trial(self, edits: Iterable[Edit], chosen: Sequence[int] | None = None) -> Trial:
        return Trial(
            self._lab.failing, [runnable(e) for e in edits], self._lab.seconds, chosen=chosen
        )

    def _propose(self, candidate: Candidate, promise: float) -> None:
        if candidate.edits not in self._known:
            self._known.add(candidate.edits)
            fresh = self._lab.can_import and self._study.observed.ran_at_import(candidate.place)
            trial = replace(self._trial(candidate.edits), fresh=fresh)
            # A new import takes several times as long as a swap.
            urgency = promise * (0.6 if fresh else 1.0)
            self._add(
                urgency, trial, partial(self._tried, candidate, promise, trial), candidate.place
            )

    def _gain(self, place: Place, outcome: Outcome) -> float:
        """1 for the right answer, less for a closer one, and else 0."""
        self.tried[place] = self.tried.get(place, 0) + 1
        answer, expect = outcome.answers[len(self._lab.failing) - 1], self._scenario.expect
        if outcome.invalid or answer.crashed:
            return 0.0
        left = distance(answer, expect) / (self._distance or 1.0)
        return 1.0 if not left else 0.6 * (1 - left) if left < _CLOSER else 0.0

    def _tried(self, candidate: Candidate, promise: float, trial: Trial, outcome: Outcome) -> None:
        gain = self._gain(candidate.place, outcome)
        if gain or self._moves_the_crash(candidate, outcome):
            whole = replace(trial, requests=self._everything, seconds=self._seconds)
            self._add(2.0, whole, partial(self._checked, candidate, promise, gain))

    def _moves_the_crash(self, candidate: Candidate, outcome: Outcome) -> bool:
        answer = outcome.answers[-1]
        moved = (
            answer.status >= 500
            and self._lab.answer.crashed
            and answer.text != self._lab.answer.text
        )
        return moved and candidate.weight >= 0.7 and candidate.place in self._study.crashed_at

    def _checked(self, candidate: Candidate, promise: float, gain: float, outcome: Outcome) -> None:
        harmless = self._keeps_passing(outcome)
        gain = min(gain, self._gain(candidate.place, outcome))  # This time the fork was its own.
        if gain:
            reason = (
                "an edit here gives the right answer" if gain == 1 else "an edit here comes closer"
            )
            reason += "" if harmless else ", but breaks a passing request"
            strength = gain * (1.0 if harmless else 0.5) * (0.5 + 0.5 * candidate.weight)
            self._study.clues.append(Clue(candidate.place, "experiment", strength, reason))
        if harmless and gain == 1:
            self.survivors += [Survivor(candidate, promise)] * (not self._cheats(candidate))
        elif harmless and len(self._halves) < _MAX_HALVES and len(candidate.edits) == 1:
            self._pair(candidate, promise)

    def _cheats(self, candidate: Candidate) -> bool:
        """Only a new literal or handler can cheat, and the check costs as much as many trials."""
        text = self._study.code.module(candidate.place.file).source.text
        new = {word for edit in candidate.edits for word in _LITERAL.findall(edit.new)}
        if new <= {
            word
            for edit in candidate.edits
            for word in _LITERAL.findall(text[edit.start : edit.end])
        }:
            return False
        return bool(
            cheats(Patch.of(self._study.code.root, map(runnable, candidate.edits)), self._scenario)
        )

    def _pair(self, half: Candidate, promise: float) -> None:
        """An edit that helps may be one of two: join it to others that help or are nearby."""
        for other, worth in self._halves:
            if both := combined(half, other):
                self._propose(both, min(promise, worth) * 0.8)
        self._halves.append((half, promise))
        function = self._scenes[half.place].statement.function
        nearby = [scene for scene in self._scenes.values() if scene.statement.function is function]
        nearby.sort(key=lambda scene: abs(scene.place.line - half.place.line))
        for other in (
            each for scene in nearby[:6] for each in candidates(scene) if each.weight >= 0.55
        ):
            if both := combined(half, other):
                self._propose(both, promise * other.weight * 0.4)

    def _keeps_passing(self, outcome: Outcome) -> bool:
        first = len(self._lab.failing)
        answers = zip(
            self._scenario.passing,
            self._before.answers[first:],
            outcome.answers[first:],
            strict=True,
        )
        return all(
            _still_right(each.expect.met_by(now), each.expect.names_the_answer, was, now)
            for each, was, now in answers
        )

    def _experimented(
        self,
        intervention: Intervention,
        chosen: tuple[int, ...] | None,
        promise: float,
        outcome: Outcome,
    ) -> None:
        gain = self._gain(intervention.place, outcome)
        crashed = intervention.place in self._study.crashed_at
        goes_on = crashed and chosen is not None and outcome.count > intervention.evaluations
        if not gain and not (goes_on and outcome.answers[-1].crashed):
            return
        if gain:
            result = "gives the right answer" if gain == 1 else "comes closer"
            strength = 0.8 * gain * min(1.0, intervention.weight)
            reason = f"{intervention.description} {result}"
            self._study.clues.append(Clue(intervention.place, "experiment", strength, reason))
        if gain == 1:
            self.findings.append(Finding(intervention, chosen, promise * intervention.weight))
        possible = guards.possible_guards(self._scenes[intervention.place])
        watch = replace(
            self._trial(
                [intervention.switched], chosen or tuple(range(min(outcome.count, 10_000)))
            ),
            requests=(*self._everything, *self._working),
            conditions=[runnable(Edit("", 0, 0, guard.when)).new for guard in possible],
            seconds=2 + 10 * self._seconds,
        )
        worth = promise * intervention.weight * max(gain, 0.4)
        self._add(worth, watch, partial(self._watched, intervention, possible, promise))

    def _watched(
        self,
        intervention: Intervention,
        possible: list[guards.Guard],
        promise: float,
        outcome: Outcome,
    ) -> None:
        crashed = intervention.place in self._study.crashed_at
        for guard in guards.fitting(possible, outcome.rows):
            weight = guard.weight * intervention.weight * (0.8 if crashed else 0.55)
            edit = intervention.guarded(guard.when, guard.unless)
            why = "It does not allow for a case that needs handling of its own."
            self._propose(
                Candidate(intervention.place, (edit,), weight, f"guarded_{intervention.kind}", why),
                promise * weight,
            )


def _promise_of(rank: int) -> float:
    return float((1 + rank / 4) ** -0.6)


def _still_right(meets: bool, named: bool, was: Response, now: Response) -> bool:
    return now.same_as(was) or (named and meets)
