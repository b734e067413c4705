"""Which trial to run next: the likeliest edit of the most promising statement."""

import heapq
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from autodebugger.localize.statements import Place
from autodebugger.replica.trials import Outcome, Trial
from autodebugger.support import deadline

BATCH = 32
_ALONE = 4
_SHARED_TRIES = 3


@dataclass(order=True)
class Work:
    urgency: float
    """Negative, so that the most urgent is the least."""
    number: int
    place: Place = field(compare=False)
    trial: Trial = field(compare=False)
    then: Callable[[Outcome], None] = field(compare=False)
    shares: int = field(compare=False)
    """How many more times it may be put in a fork with others."""


class TrialQueue:
    """A statement's work is made only when its turn comes, by `open_place`."""

    def __init__(
        self, promises: Mapping[Place, float], open_place: Callable[[Place], None]
    ) -> None:
        self._promises = dict(promises)
        self._open_place = open_place
        self._waiting = sorted(promises, key=self._promises.__getitem__)
        self._queue: list[Work] = []
        self._numbers = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._queue or self._waiting)

    def add(
        self,
        place: Place,
        weight: float,
        trial: Trial,
        then: Callable[[Outcome], None],
        shareable: bool = False,
    ) -> None:
        urgency = -self._promises[place] * weight
        work = Work(urgency, next(self._numbers), place, trial, then, _SHARED_TRIES * shareable)
        heapq.heappush(self._queue, work)

    def favour(self, promises: Mapping[Place, float]) -> None:
        """Raise statements to at least these promises, with the work that they already have."""
        known = self._promises
        gains = {p: new / known[p] for p, new in promises.items() if new > known.get(p, new)}
        if gains:
            self.scale(gains)

    def scale(self, factors: Mapping[Place, float]) -> None:
        for place, factor in factors.items():
            self._promises[place] *= factor
        for work in self._queue:
            work.urgency *= factors.get(work.place, 1.0)
        heapq.heapify(self._queue)
        self._waiting.sort(key=self._promises.__getitem__)

    def take(self, least: float) -> list[list[Work]]:
        """The most urgent work above `least`, with what can share a fork in one batch."""
        shared: list[Work] = []
        alone: list[list[Work]] = []
        while len(shared) < BATCH and len(alone) < _ALONE and (work := self._next(least)):
            if work.shares > 0:
                shared.append(work)
            else:
                alone.append([work])
        return alone + [shared] * bool(shared)

    def finish(self, batch: list[Work], outcomes: list[Outcome | None]) -> None:
        """Work with no outcome in time goes back. If all its batch failed, it soon goes alone."""
        for work, outcome in zip(batch, outcomes, strict=True):
            if outcome is not None and deadline.left():
                work.then(outcome)
            else:
                work.shares -= 1 if any(outcomes) else 2
                heapq.heappush(self._queue, work)

    def _next(self, least: float) -> Work | None:
        while self._waiting and self._promises[self._waiting[-1]] > max(least, self._best()):
            if not deadline.left():
                return None
            self._open_place(self._waiting.pop())
        return heapq.heappop(self._queue) if self._best() > least else None

    def _best(self) -> float:
        return -self._queue[0].urgency if self._queue else 0.0
