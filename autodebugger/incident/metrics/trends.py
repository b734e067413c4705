"""Steps, leaks and spikes in a series. Pure, and by medians, so that one odd sample moves none."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, combinations, pairwise
from statistics import fmean, linear_regression, median

from autodebugger.incident.metrics.series import Anomaly, ChangePoint, Leak, Point, Trend
from autodebugger.incident.times import utc

FEWEST = 6
"""The samples that it takes to judge a series."""
MAX_POINTS = 600
"""A longer one is thinned to this many."""

_LEAST_GROWTH = 0.05
_MOST_RESTARTS = 4
"""More falls than this are a collector's sawtooth, whose floor is what counts."""
_MOST_ANOMALIES = 10
_SHORTEST_LEVEL = 3
_MOST_LEVELS = 12
_LEAST_STEP = 0.3
"""Of the lower level."""
_SURE = 5.0
"""Standard deviations from chance. It is high because the cut was chosen to look good."""
_UNUSUAL = 3.0
"""How many times higher than its habitual peaks a short level has to be."""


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


def find_steps(points: Sequence[Point], least: float) -> list[ChangePoint]:
    """`least` is the smallest step that matters."""
    values = [value for _, value in points]
    smooth = [median(values[max(n - 2, 0) : n + 3]) for n in range(len(values))]
    edges = _cuts(values if _is_sparse(values) else smooth)
    centre = fmean if _is_sparse(values) else _level
    # Neighbouring samples of a rate overlap, so how far it wanders shows only at a distance.
    lag = max(len(values) // 8, 1)
    wander = median(abs(b - a) for a, b in zip(values, values[lag:], strict=False))
    # A height that it reaches in each third of its time is one of its habits.
    thirds = pairwise(len(values) * n // 3 for n in range(4))
    habit = min(max(smooth[start:end]) for start, end in thirds)
    while len(edges) > 2:
        parts = [values[start:end] for start, end in pairwise(edges)]
        doubtful = [
            (abs(centre(a) - centre(b)) / math.sqrt(1 / len(a) + 1 / len(b)), n)
            for n, (a, b) in enumerate(pairwise(parts), 1)
            if not _is_step(a, b, least, wander, habit)
        ]
        if not doubtful:
            break
        del edges[min(doubtful)[1]]
    levels = [(start, end - start, _level(values[start:end])) for start, end in pairwise(edges)]
    changes: list[ChangePoint] = []
    for (_, length, before), (start, next_length, after) in pairwise(levels):
        # A rate over a minute takes that minute to reach its new level, which is still one change.
        last = changes[-1] if changes else None
        if last and (last.after > last.before) == (after > before) and 2 * length <= next_length:
            changes[-1] = last.model_copy(update={"after": after})
        else:
            changes.append(ChangePoint(at=utc(points[start][0]), before=before, after=after))
    return changes


def spread(values: Sequence[float]) -> float:
    """A standard deviation that the outer fifth of the values has no say in."""
    ordered, outer = sorted(values), len(values) // 10
    return (ordered[-1 - outer] - ordered[outer]) / 2.56


def _is_sparse(values: Sequence[float]) -> bool:
    return 4 * sum(value == 0 for value in values) > len(values)


def _level(values: Sequence[float]) -> float:
    """The median, but for such as errors, which may be many and still miss most samples."""
    return fmean(values) if _is_sparse(values) and sum(map(bool, values)) >= 5 else median(values)


def _cuts(values: Sequence[float]) -> list[int]:
    """Binary segmentation by least squares. It cuts too often, and the caller joins again."""
    sums, edges = [0.0, *accumulate(values)], [0, len(values)]

    def gain(start: int, cut: int, end: int) -> float:
        left, right = cut - start, end - cut
        gap = (sums[cut] - sums[start]) / left - (sums[end] - sums[cut]) / right
        return gap * gap * left * right / (left + right)

    while len(edges) <= _MOST_LEVELS:
        gains = (
            (gain(start, cut, end), cut)
            for start, end in pairwise(edges)
            for cut in range(start + _SHORTEST_LEVEL, end - _SHORTEST_LEVEL + 1)
        )
        best, cut = max(gains, default=(0.0, 0))
        if best <= 0:
            break
        edges = sorted([*edges, cut])
    return edges


def _is_step(
    before: Sequence[float], after: Sequence[float], least: float, wander: float, habit: float
) -> bool:
    low, high = sorted((before, after), key=_level)
    gap, base = _level(high) - _level(low), min(abs(_level(low)), abs(_level(high)))
    if gap <= max(least, _LEAST_STEP * base):
        return False
    ordered = sorted(low)
    above = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in high)
    apart = above / (2 * len(low) * len(high))
    shorter, longer = sorted((low, high), key=len)
    if len(shorter) >= 8 and _surprise(low, high) > (_SURE if any(low) else _SURE - 1):
        return True
    if apart < 0.85 or (gap <= 5 * wander and gap <= 4 * base):
        return False
    if len(high) < len(low) and gap <= _UNUSUAL * (habit - _level(low)):
        return False
    # Noise grows with the level, so the higher side's says little about a large step.
    large = len(low) >= 8 and len(high) >= 5 and gap > max(6 * spread(low), 2 * base)
    return large or gap > (4 if len(shorter) >= 10 else 7) * spread(longer)


def _surprise(low: Sequence[float], high: Sequence[float]) -> float:
    """A t statistic of the ranks, with samples that follow their neighbours counted as fewer."""
    ordered = sorted([*low, *high])
    ranks = [[bisect_left(ordered, v) + bisect_right(ordered, v) for v in s] for s in (low, high)]
    means = [fmean(side) for side in ranks]
    residues = [rank - mean for side, mean in zip(ranks, means, strict=True) for rank in side]
    if not (squares := sum(residue**2 for residue in residues)):
        return 0.0
    follows = min(max(sum(a * b for a, b in pairwise(residues)) / squares, 0.0), 0.99)
    variance = squares / (len(residues) - 2) * (1 + follows) / (1 - follows)
    return (means[1] - means[0]) / math.sqrt(variance * (1 / len(low) + 1 / len(high)))
