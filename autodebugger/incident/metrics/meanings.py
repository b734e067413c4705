"""What a series measures and in which unit, told from the words of its name."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import pairwise

from autodebugger.incident.metrics.series import Kind, Point
from autodebugger.incident.times import Window

RESOURCES: tuple[Kind, ...] = ("memory", "cpu", "files", "threads", "connections", "disk", "queue")
ROUTE_LABELS = ("route", "handler", "path", "endpoint", "view", "http_route", "http.route", "uri")
STATUS_LABELS = ("status", "code", "status_code", "http_status_code", "http_response_status_code",
    "http.status_code", "http.response.status_code")  # fmt: skip
LIMIT = "_limit"

UNITS: dict[str, tuple[str, float]] = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), ("seconds", 1.0)),
    **dict.fromkeys(("ms", "millis", "milliseconds"), ("seconds", 1e-3)),
    **dict.fromkeys(("us", "µs", "microseconds"), ("seconds", 1e-6)),
    **dict.fromkeys(("ns", "nanoseconds"), ("seconds", 1e-9)),
    **dict.fromkeys(("min", "mins"), ("seconds", 60.0)),
    **dict.fromkeys(("b", "bytes"), ("bytes", 1.0)),
    **dict.fromkeys(("kb", "kib"), ("bytes", 2.0**10)),
    **dict.fromkeys(("mb", "mib"), ("bytes", 2.0**20)),
    **dict.fromkeys(("gb", "gib"), ("bytes", 2.0**30)),
    **dict.fromkeys(("%", "pct", "percent"), ("ratio", 0.01)),
    **dict.fromkeys(("rps", "qps", "req/s", "ops/s", "/s"), ("per second", 1.0)),
    "ratio": ("ratio", 1.0),
}

_DELAY = r"_(latency|duration|elapsed|p\d\d+|response_time)_"
_OTHERS = r"_(db|database|sql|query|queries|upstream|dependency|client|downstream|cache|gc|pool)_"
_FAILURES = r"_(errors?|err|failures?|failed|5xx)_"
_TRAFFIC = r"_(rps|qps|throughput|traffic|requests|req(uest)?_(rate|count|total|s|per))_"
_CEILING = r"_(limit|max|capacity)_"
_CONNECTIONS = r"_(pool|conn|conns|connections?|sockets)_"
_FILES = r"_(fds?|files|descriptors|handles)_"
_MEMORY = r"_(memory|mem|rss|heap|resident)_"
_DISK = r"_(disk|filesystem|storage)_"
# The first row whose patterns all match decides. An empty name keeps the source's own.
_MEANINGS: tuple[tuple[tuple[str, ...], str, Kind], ...] = (
    ((r"_(bucket|created|info)_$|_(uptime|start_time|timestamp|timeout)_",), "", "other"),
    ((_FAILURES, r"_(rate|ratio|percent|pct)_"), "error_rate", "errors"),
    ((rf"{_FAILURES}|_(timeouts|exceptions)_",), "", "errors"),
    ((_DELAY, r"_count_$"), "", "traffic"),
    ((_DELAY, r"_sum_$"), "", "other"),
    ((_DELAY, _OTHERS), "", "latency"),
    ((_DELAY, r"_p99_"), "latency_p99", "latency"),
    ((_DELAY, r"_p95_"), "latency_p95", "latency"),
    ((_DELAY, r"_(p50|median)_"), "latency_p50", "latency"),
    ((_DELAY,), "", "latency"),
    ((r"_(cpu|load)_", r"_(limit|throttled|idle|count)_"), "", "other"),
    ((r"_cpu_",), "cpu", "cpu"),
    ((r"_(ms|millis|milliseconds|seconds)_",), "", "latency"),
    ((r"_(free|available|avail|idle|virtual|vms)_",), "", "other"),
    ((_MEMORY, r"_(limit|capacity|total)_|(?<!rss)_max_(?!rss|usage)"), "memory_limit", "memory"),
    ((_MEMORY,), "memory", "memory"),
    ((_FILES, _CEILING), "open_files_limit", "files"),
    ((_FILES,), "open_files", "files"),
    ((r"_(queue|queued|backlog|waiting|waiters|pending|lag)_",), "", "queue"),
    ((r"_threads?_", _CEILING), "threads_limit", "threads"),
    ((r"_threads?_",), "threads", "threads"),
    ((_CONNECTIONS, rf"{_CEILING}|_size_"), "connections_limit", "connections"),
    ((_CONNECTIONS, r"_(total|overflow)_$"), "", "other"),
    ((_CONNECTIONS,), "connections", "connections"),
    ((_DISK, r"_(io|reads?|writes?|written)_"), "", "other"),
    ((_DISK, rf"{_CEILING}|_(size|total)_"), "disk_limit", "disk"),
    ((_DISK,), "disk", "disk"),
    ((r"_(flight|inflight|progress|active)_",), "", "queue"),
    ((_TRAFFIC, _OTHERS), "", "other"),
    ((_TRAFFIC,), "request_rate", "traffic"),
)  # fmt: skip


@dataclass(frozen=True)
class Samples:
    """A series before it is judged. Its points are in order of time."""

    metric: str
    kind: Kind
    points: list[Point]
    unit: str = ""
    origin: str = ""
    source: str = ""
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Wanted:
    """Names, globs or kinds. With none, everything is wanted."""

    names: tuple[str, ...] = ()
    window: Window = field(default_factory=Window)
    route: str = ""

    def takes(self, metric: str, kind: str, origin: str = "") -> bool:
        spellings = (kind, metric.lower().removesuffix(LIMIT), metric.lower(), origin.lower())
        return not self.names or any(
            spelling == name.lower() or fnmatchcase(spelling, name.lower())
            for name in self.names
            for spelling in spellings
        )

    def fits(self, samples: Samples) -> bool:
        routes = [samples.labels[label] for label in ROUTE_LABELS if label in samples.labels]
        on_route = not routes or any(self.route in route for route in routes)
        return on_route and self.takes(samples.metric, samples.kind, samples.origin)


def meaning(name: str) -> tuple[str, Kind]:
    """Our name for a metric, or else its own, and its kind."""
    words = _words(name)
    for patterns, metric, kind in _MEANINGS:
        if all(re.search(pattern, words) for pattern in patterns):
            return metric or name, kind
    return name, "other"


def is_of_a_dependency(name: str) -> bool:
    return bool(re.search(_OTHERS, _words(name)))


def unit_of(name: str) -> tuple[str, float]:
    """The unit that a name states, as ours and the factor that converts to it."""
    words = _words(name).strip("_").split("_")
    if "per" in words or "/s" in name:
        return ("per second", 1.0) if words[-1] in ("s", "sec", "second") else ("", 1.0)
    stated = (
        UNITS[word]
        for word in reversed(words[1:] or words)
        if word not in ("b", "min", "us") and word in UNITS
    )
    return next(stated, ("", 1.0))


def recognised(
    name: str,
    points: list[Point],
    labels: dict[str, str],
    mapped: Mapping[str, str],
    unit: str = "",
) -> Samples:
    """A column or a raw series, under our name, in our unit, and as a rate if it is a counter.

    With `unit`, the values are in that unit of ours already.
    """
    ours = next((ours for ours, theirs in mapped.items() if theirs.lower() == name.lower()), None)
    metric, kind = (ours, meaning(ours)[1]) if ours else meaning(name)
    if kind == "traffic" and any(labels.get(label, "")[:1] == "5" for label in STATUS_LABELS):
        metric, kind = name, "errors"
    unit, factor = (unit, 1.0) if unit else unit_of(name)
    scaled = ((time, value * factor) for time, value in points)
    points = sorted(
        {
            time: value for time, value in scaled if math.isfinite(value) and abs(value) < 1e100
        }.items()
    )
    samples = Samples(metric, kind, points, unit, name, labels=labels)
    if _is_counter(samples):
        unit = "cores" if kind == "cpu" else "per second"
        return replace(samples, points=rates(points), unit=unit)
    return replace(samples, unit="cores") if (kind, unit) == ("cpu", "ratio") else samples


def rates(points: list[Point]) -> list[Point]:
    """A counter that fell was reset, and has counted from zero since."""
    return [
        (end, (after - before if after >= before else after) / (end - start))
        for (start, before), (end, after) in pairwise(points)
        if end > start
    ]


def _is_counter(samples: Samples) -> bool:
    words = _words(samples.origin)
    steps = [after - before for (_, before), (_, after) in pairwise(samples.points)]
    falls, rises = sum(step < 0 for step in steps), sum(step > 0 for step in steps)
    if samples.metric.endswith(LIMIT) or not steps or falls > max(1, len(steps) // 20):
        return False
    if re.search(r"_(total|bucket|sum|cumulative)_$|_cpu_(seconds|time)_|^_total_(req|err)", words):
        return samples.kind not in ("queue", "threads", "files")
    counts = samples.kind in ("traffic", "errors") and not samples.unit and "_rate_" not in words
    return counts and len(steps) > 4 and rises > 0.8 * len(steps)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?<![MKG]i)(?=[A-Z])|(?<=\d)(?=[A-Z][a-z])", "_", name[:300])
    return f"_{'_'.join(re.findall(r'[a-z0-9µ]+', spaced.lower().replace('%', ' percent ')))}_"
