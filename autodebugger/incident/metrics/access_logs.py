"""Latency, traffic and errors, worked out from the requests in logs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from autodebugger.incident.logs.scan import LogPass, Query
from autodebugger.incident.logs.tally import Buckets
from autodebugger.incident.metrics.meanings import Samples, meaning
from autodebugger.incident.times import Window

NAME = "request logs"
METRICS = ("latency_p50", "latency_p95", "latency_p99", "request_rate", "error_rate")

_MAX_ROUTES, _SHOWN_ROUTES = 50, 8
_PER_SAMPLE = 5
"""The requests that a sample should stand for, on average."""
_BIN = 1.05
"""Durations are counted in bins, each this much wider than the last."""
_QUANTILES = {"latency_p50": 0.5, "latency_p95": 0.95, "latency_p99": 0.99}
_ALL = ""


def read_requests(scan: LogPass, window: Window) -> list[Samples]:
    """Over all requests, and for the busiest routes."""
    timeline = Buckets()
    routes: Counter[str] = Counter()
    bins: defaultdict[str, set[int]] = defaultdict(set)
    for parsed, _ in scan.matches(Query(window=window)):
        request, time = parsed.request, parsed.time
        if not (request and request.status and time):
            continue
        route = request.route
        for row in (_ALL, route) if route in routes or len(routes) < _MAX_ROUTES else (_ALL,):
            routes[row] += 1
            timeline.add((row, "all"), time)
            if request.status >= 500:
                timeline.add((row, "failed"), time)
            if request.seconds is not None:
                number = round(math.log(min(max(request.seconds, 1e-4), 1e4), _BIN))
                bins[row].add(number)
                timeline.add((row, number), time)
    busiest = routes.most_common(1 + _SHOWN_ROUTES if len(routes) > 2 else 1)
    return [each for route, _ in busiest for each in _series(timeline, route, sorted(bins[route]))]


def _series(timeline: Buckets, route: str, bins: Sequence[int]) -> Iterator[Samples]:
    requests = timeline.counts((route, "all"))
    # Many logs give whole seconds, which narrower samples would show as bursts.
    second = math.ceil(1 / timeline.width) if timeline.first % 1 == timeline.last % 1 == 0 else 1
    size = math.ceil(_PER_SAMPLE * len(requests) / sum(requests) / second) * second
    starts = range(0, len(requests), size)
    times = [timeline.start + start * timeline.width for start in starts]

    def counts(row: object) -> list[int]:
        narrow = timeline.counts((route, row))
        return [sum(narrow[start : start + size]) for start in starts]

    def samples(metric: str, unit: str, values: Sequence[float | None]) -> Samples:
        points = [(t, v) for t, v in zip(times, values, strict=True) if v is not None]
        labels = {"route": route} if route else {}
        return Samples(metric, meaning(metric)[1], points, unit, source=NAME, labels=labels)

    totals = counts("all")
    # The first and the last are only partly covered.
    inner = range(1, len(totals) - 1)
    per_second = [n / (size * timeline.width) if i in inner else None for i, n in enumerate(totals)]
    yield samples("request_rate", "per second", per_second)
    shares = [bad / n if n else None for bad, n in zip(counts("failed"), totals, strict=True)]
    yield samples("error_rate", "ratio", shares)
    histograms = list(zip(*map(counts, bins), strict=True))
    for metric, share in _QUANTILES.items() if bins else ():
        if not route or metric == "latency_p95":
            yield samples(metric, "seconds", [_quantile(bins, each, share) for each in histograms])


def _quantile(bins: Sequence[int], counts: Sequence[int], share: float) -> float | None:
    rank = share * sum(counts)
    reached = (b for b, n in zip(bins, accumulate(counts), strict=True) if n and n >= rank)
    return next((_BIN**number for number in reached), None)
