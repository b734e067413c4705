"""Counting a stream of records in bounded memory, whatever order they come in."""

import heapq
import math
from collections import Counter
from typing import Any

from autodebugger.incident.logs.parser import Parsed
from autodebugger.incident.logs.records import Grid, Level, LogRecord
from autodebugger.incident.times import utc

_MAX_BUCKETS = 120
_MAX_KEPT_CHARACTERS = 2**22


class Buckets:
    """Counts in buckets of time, which double in width as the span grows."""

    def __init__(self) -> None:
        self.width = 2.0**-10
        self.first, self.last = math.inf, -math.inf
        self._rows: dict[object, Counter[int]] = {}

    def add(self, row: object, time: float) -> None:
        if not self.first <= time <= self.last:
            self.first, self.last = min(self.first, time), max(self.last, time)
            while self.last // self.width - self.first // self.width >= _MAX_BUCKETS:
                self._widen()
        if (counts := self._rows.get(row)) is None:
            counts = self._rows[row] = Counter()
        counts[int(time // self.width)] += 1

    @property
    def start(self) -> float:
        return self.first // self.width * self.width

    @property
    def grid(self) -> Grid | None:
        return Grid(start=utc(self.start), seconds=self.width) if self._rows else None

    def counts(self, row: object) -> tuple[int, ...]:
        if not self._rows:
            return ()
        buckets = range(int(self.first // self.width), int(self.last // self.width) + 1)
        counts = self._rows.get(row, Counter())
        return tuple(counts[bucket] for bucket in buckets)

    def _widen(self) -> None:
        self.width *= 2
        for row, counts in self._rows.items():
            wider = self._rows[row] = Counter()
            for bucket, count in counts.items():
                wider[bucket // 2] += count


class Tally:
    """How many records there were and when, and the latest `keep` of them."""

    def __init__(self, keep: int = 0) -> None:
        self.timeline = Buckets()
        self.total = 0
        self._levels: Counter[Level] = Counter()
        self._keep = keep
        self._latest: list[tuple[float, int, int, Parsed]] = []
        self._kept_characters = 0

    def add(self, parsed: Parsed, size: int) -> None:
        self.total += 1
        self._levels[parsed.level] += 1
        if parsed.time is not None:
            self.timeline.add(self, parsed.time)
        if self._keep:
            latest = self._latest
            heapq.heappush(latest, (parsed.time or 0.0, self.total, size, parsed))
            self._kept_characters += size
            while len(latest) > (self._keep if self._kept_characters < _MAX_KEPT_CHARACTERS else 1):
                self._kept_characters -= heapq.heappop(latest)[2]

    def records(self) -> tuple[LogRecord, ...]:
        return tuple(parsed.record() for *_, parsed in sorted(self._latest))

    def counted(self) -> dict[str, Any]:
        """The fields of a `LogScan` that say what matched."""
        timeline, grid = self.timeline, self.timeline.grid
        return {
            "total": self.total,
            "levels": dict(self._levels.most_common()),
            "first": grid and utc(timeline.first),
            "last": grid and utc(timeline.last),
            "grid": grid,
            "counts": timeline.counts(self),
        }
