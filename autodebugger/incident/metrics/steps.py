"""Where a series moves from one level to another."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean, median

from autodebugger.incident.metrics.results import ChangePoint, Point
from autodebugger.incident.times import utc

_SHORTEST_LEVEL = 3
_MOST_LEVELS = 12
_LEAST_STEP = 0.3
"""Of the lower level."""
_SURE = 5.0
"""Standard deviations from chance. It is high because the cut was chosen to look good."""
_UNUSUAL = 3.0
"""How many times higher than its habitual peaks a short level has to be."""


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
