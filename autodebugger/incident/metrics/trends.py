"""Steps, leaks and spikes in a series. Pure, and by medians, so that one odd sample moves none."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from statistics import fmean, linear_regression, median

from autodebugger.incident.metrics.results import Anomaly, ChangePoint, Leak, Point, Trend
from autodebugger.incident.metrics.steps import find_steps, spread
from autodebugger.incident.times import utc

FEWEST = 6
"""The samples that it takes to judge a series."""
MAX_POINTS = 600
"""A longer one is thinned to this many."""

_LEAST_GROWTH = 0.05
_MOST_RESTARTS = 4
"""More falls than this are a collector's sawtooth, whose floor is what counts."""
_MOST_ANOMALIES = 10


def find_trend(points: Sequence[Point], limit: float | None = None, least: float = 0.0) -> Trend:
    """`least` is the smallest difference that matters, in the series' unit."""
    if len(points) < FEWEST:
        return Trend()
    extremes = [max(group, key=_distance_from(group)) for group in _groups(points, MAX_POINTS)]
    points = thinned(points, MAX_POINTS)
    leak = _leak(points, limit, least)
    if not leak and limit:
        # Growth that stopped only because it reached the limit has not levelled off.
        full = next((n for n, (_, value) in enumerate(points) if value >= limit), 0)
        if full >= FEWEST and median(value for _, value in points[full:]) >= 0.9 * limit:
            leak = _leak(points[: full + 1], limit, least)
    changes = _steps_before(leak, points, least) if leak else find_steps(points, least)
    return Trend(
        change=_chief(changes),
        changes=tuple(changes),
        leak=leak,
        anomalies=tuple(_anomalies(extremes, least)),
    )


def thinned(points: Sequence[Point], most: int) -> list[Point]:
    """At most `most` points, each the median of those that it stands for."""
    return [(group[0][0], median(value for _, value in group)) for group in _groups(points, most)]


def _groups(points: Sequence[Point], most: int) -> list[Sequence[Point]]:
    size = -(-len(points) // most) or 1
    return [points[start : start + size] for start in range(0, len(points), size)]


def _distance_from(group: Sequence[Point]) -> Callable[[Point], tuple[float, float]]:
    middle = median(value for _, value in group)
    return lambda point: (round(abs(point[1] - middle), 12), point[1])


def _steps_before(leak: Leak, points: Sequence[Point], least: float) -> list[ChangePoint]:
    """A slope can always be cut into steps, and a steep one dwarfs those before it."""
    if leak.restarts:
        return []
    earlier = [point for point in points if point[0] < leak.since.timestamp()]
    if len(earlier) >= FEWEST and (steps := find_steps(earlier, least)):
        return steps
    return [change for change in find_steps(points, least) if change.at <= leak.since]


def _chief(changes: Sequence[ChangePoint]) -> ChangePoint | None:
    sizes = [abs(change.after - change.before) for change in changes]
    return next((c for c, size in zip(changes, sizes, strict=True) if size >= max(sizes) / 2), None)


def _leak(points: Sequence[Point], limit: float | None, least: float) -> Leak | None:
    values = [value for _, value in points]
    fall = (max(values) - min(values)) * 0.4
    falls = [
        n
        for n in range(1, len(values))
        if median(values[max(n - 3, 0) : n]) - median(values[n : n + 3]) > fall
        and values[n - 1] - values[n] > fall
    ]
    if len(falls) > _MOST_RESTARTS:
        floors = [min(points[a:b], key=lambda point: point[1]) for a, b in pairwise([0, *falls])]
        lives, floor = [floors], True
    else:
        lives, floor = [list(points[a:b]) for a, b in pairwise([0, *falls, len(points)])], False
    grown = [growth for life in lives if (growth := _growth(life, least))]
    latest = next((life for life in reversed(lives) if len(life) >= FEWEST), None)
    if not grown or not latest or not (now := _growth(latest, least)):
        return None
    rate = now[1]
    room = None if limit is None else max(limit - values[-1], 0.0) / rate
    restarts = 0 if floor else sum(points[n][0] > grown[0][0] for n in falls)
    return Leak(
        since=utc(grown[0][0]),
        per_second=rate,
        limit=limit,
        seconds_to_exhaustion=room,
        restarts=restarts,
    )


def _growth(points: Sequence[Point], least: float) -> tuple[float, float] | None:
    """When steady growth began and its rate, if it goes on to the end."""
    shortest = max(FEWEST, len(points) // 8)
    if len(points) < shortest:
        return None
    starts = range(0, len(points) - shortest + 1, max(len(points) // 60, 1))
    rising = points[min(starts, key=lambda start: _misfit(points, start)) :]
    values, count = [value for _, value in rising], 4 if len(rising) >= 12 else 3
    edges = [len(values) * n // count for n in range(count + 1)]
    steps = [b - a for a, b in pairwise(median(values[a:b]) for a, b in pairwise(edges))]
    # A single step leaves some of these flat, and a warm-up the last.
    if min(steps) <= 0.2 * fmean(steps) or steps[-1] <= 0.45 * fmean(steps) or min(steps) <= 0:
        return None
    # Theil and Sen's slope: the median of those between all pairs.
    pairs = combinations(thinned(rising, 50), 2)
    rate = median((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairs)
    start = rising[0][0]
    residues = [value - rate * (time - start) for time, value in rising]
    noise = spread(residues)
    if len(calm := points[: len(points) - len(rising)]) >= FEWEST:
        noise = max(noise, spread([value for _, value in calm]))
    grown = rate * (rising[-1][0] - start)
    enough = max(
        least, _LEAST_GROWTH * abs(median(residues)), (5 if len(rising) >= 20 else 8) * noise
    )
    return (start, rate) if grown > enough else None


def _misfit(points: Sequence[Point], start: int) -> float:
    """Of a line that is flat until `start` and straight from there."""
    since = [max(time - points[start][0], 0.0) for time, _ in points]
    values = [value for _, value in points]
    slope, level = linear_regression(since, values)
    return sum((value - level - slope * x) ** 2 for x, value in zip(since, values, strict=True))


def _anomalies(points: Sequence[Point], least: float) -> list[Anomaly]:
    values = [value for _, value in points]
    found = []
    for n, (time, value) in enumerate(points):
        # It must stand out on both sides, or the edge of a step would count.
        sides = [side for side in (values[max(n - 10, 0) : n], values[n + 1 : n + 11]) if side]
        gaps = [abs(value - median(side)) for side in sides]
        usual = median(value for side in sides for value in side)
        if sum(map(len, sides)) >= 10 and min(gaps) > max(least, 0.5 * abs(usual)):
            noise = max(median(abs(v - median(side)) for v in side) for side in sides) * 1.48
            if min(gaps) > 8 * noise:
                found.append((min(gaps), Anomaly(at=utc(time), value=value, usual=usual)))
    if len(found) > max(3, len(values) // 10):
        return []  # Spikes are how this series is.
    largest = sorted(found, key=lambda pair: -pair[0])[:_MOST_ANOMALIES]
    return sorted((anomaly for _, anomaly in largest), key=lambda anomaly: anomaly.at)
