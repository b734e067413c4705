"""What the metric tools give."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel

from autodebugger.incident.gathered import Gathered
from autodebugger.incident.logs.records import LogRecord

Kind = Literal[
    "latency", "traffic", "errors", "memory", "cpu", "files", "threads", "connections", "disk",
    "queue", "other",
]  # fmt: skip
Point = tuple[float, float]
"""Seconds since 1970, and the value then."""

_FEW = 8


class ChangePoint(BaseModel, frozen=True):
    """A step from one level to another. The levels are medians, or means where many are zero."""

    at: datetime
    """The first sample at the new level."""
    before: float
    after: float


class Anomaly(BaseModel, frozen=True):
    """A sample far from its neighbours."""

    at: datetime
    value: float
    usual: float


class Leak(BaseModel, frozen=True):
    """Growth that has not levelled off."""

    since: datetime
    per_second: float
    limit: float | None = None
    seconds_to_exhaustion: float | None = None
    """From the last sample until `limit`, where that is known."""
    restarts: int = 0
    """How often it fell back and grew again."""


class Trend(BaseModel, frozen=True):
    change: ChangePoint | None = None
    """The largest of `changes`; of a rise and its recovery, the first."""
    changes: tuple[ChangePoint, ...] = ()
    leak: Leak | None = None
    anomalies: tuple[Anomaly, ...] = ()


class Series(BaseModel, frozen=True):
    metric: str
    """One of our names, such as `latency_p99`, where it is known; else the source's own."""
    kind: Kind = "other"
    origin: str = ""
    """The column or the query that it came from."""
    labels: dict[str, str] = {}
    unit: str = ""
    """Such as `seconds`, `bytes`, `ratio` or `per second`. Counters are given as rates."""
    source: str = ""
    samples: int = 0
    first: datetime | None = None
    last: datetime | None = None
    minimum: float | None = None
    median: float | None = None
    maximum: float | None = None
    latest: float | None = None
    limit: float | None = None
    """Its ceiling, where a source has one."""
    trend: Trend = Trend()
    points: tuple[Point, ...] = ()

    def concise(self) -> Self:
        trend = self.trend.model_copy(update={"changes": (), "anomalies": self.trend.anomalies[:2]})
        return self.model_copy(update={"points": (), "trend": trend})


class Metrics(Gathered, frozen=True):
    """The counts are of series. All but `total` are null when none is long enough to judge."""

    total: int = 0
    rose: int | None = None
    """Those that stepped up, or that grow steadily."""
    fell: int | None = None
    leaking: int | None = None
    saturated: int | None = None
    """Those that came within 5% of their limit. Null too when none has a limit."""
    missing: tuple[str, ...] = ()
    """The metrics that were asked for, and that no source has."""
    series: tuple[Series, ...] = ()
    """Those that changed come first."""

    def concise(self) -> Self:
        return self.model_copy(update={"series": tuple(s.concise() for s in self.series[:_FEW])})


class LokiAnswer(Gathered, frozen=True):
    """A log query gives records, and a metric query series."""

    total: int = 0
    records: tuple[LogRecord, ...] = ()
    series: tuple[Series, ...] = ()

    def concise(self) -> Self:
        records = tuple(record.concise() for record in self.records[-_FEW:])
        series = tuple(series.concise() for series in self.series[:_FEW])
        return self.model_copy(update={"records": records, "series": series})
