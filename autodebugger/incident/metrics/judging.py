"""From samples to a result: each series with its limit and its trend, and all of it in words."""

from collections.abc import Sequence
from statistics import median

from autodebugger.incident.metrics.names import LIMIT, Samples
from autodebugger.incident.metrics.results import Metrics, Series
from autodebugger.incident.metrics.trends import FEWEST, MAX_POINTS, find_trend, thinned
from autodebugger.incident.times import shown, utc
from autodebugger.incident.wording import quantity
from autodebugger.plaintext import counted, one_line

MAX_SERIES = 200
_SATURATED = 0.95
_TOLD = 4
# Differences below these are not worth a word, however steady the series is otherwise.
_LEAST_BY_UNIT = {"seconds": 0.005, "ratio": 0.005, "cores": 0.1, "bytes": 2.0**20}
_LEAST_BY_KIND = {"files": 2.5, "threads": 2.5, "connections": 1.5, "queue": 1.5}


def judge(found: Sequence[Samples], ceiling: float | None = None) -> Metrics:
    """A series such as `memory_limit` becomes the limit of the `memory` beside it."""
    found = [samples for samples in found if samples.points]
    limited = {(samples.source, samples.metric + LIMIT) for samples in found}
    limits = [samples for samples in found if (samples.source, samples.metric) in limited]
    measured = [samples for samples in found if (samples.source, samples.metric) not in limited]
    series = [_series(each, ceiling or _limit(each, limits)) for each in measured[:MAX_SERIES]]
    series.sort(key=lambda each: not _remarks(each))
    judged = [each for each in series if each.samples >= FEWEST]
    bounded = [each for each in series if each.limit]
    changes = [each.trend.change for each in judged if not each.trend.leak]
    leaking = sum(each.trend.leak is not None for each in judged)
    counts = {
        "rose": leaking + sum(change.after > change.before for change in changes if change),
        "fell": sum(change.after < change.before for change in changes if change),
        "leaking": leaking,
    }
    return Metrics(
        summary=_summary(series, len(measured), bool(judged)),
        total=len(measured),
        saturated=sum(map(_is_saturated, bounded)) if bounded else None,
        series=tuple(series),
    ).model_copy(update=counts if judged else {})


def _limit(samples: Samples, limits: Sequence[Samples]) -> float | None:
    for limit in limits:
        shared = limit.labels.keys() & samples.labels.keys()
        same = (limit.source, limit.metric) == (samples.source, samples.metric + LIMIT)
        units = {limit.unit, samples.unit} - {""}
        if same and len(units) < 2 and all(limit.labels[n] == samples.labels[n] for n in shared):
            value = limit.points[-1][1]
            return value if 0 < value < 2**62 else None  # Either end stands for "no limit".
    return 1.0 if samples.unit == "ratio" and samples.kind != "errors" else None


def _series(samples: Samples, limit: float | None) -> Series:
    values = [value for _, value in samples.points]
    points = thinned(samples.points, MAX_POINTS)
    least = _LEAST_BY_UNIT.get(samples.unit) or _LEAST_BY_KIND.get(samples.kind, 0.0)
    return Series(
        metric=samples.metric,
        kind=samples.kind,
        origin=samples.origin,
        labels=samples.labels,
        unit=samples.unit,
        source=samples.source,
        samples=len(values),
        first=utc(samples.points[0][0]),
        last=utc(samples.points[-1][0]),
        minimum=min(values),
        median=median(values),
        maximum=max(values),
        latest=values[-1],
        limit=limit,
        trend=find_trend(samples.points, limit, least),
        points=tuple(points),
    )


def _is_saturated(series: Series) -> bool:
    """For two samples or at the last: a pool that is full for a moment is doing its job."""
    near = [value >= _SATURATED * (series.limit or 0) for _, value in series.points]
    return bool(series.limit) and (sum(near) > 1 or near[-1])


def _remarks(series: Series) -> list[str]:
    trend, unit, remarks = series.trend, series.unit, []
    if change := trend.change:
        verb = "rose" if change.after > change.before else "fell"
        levels = f"from {quantity(change.before, unit)} to {quantity(change.after, unit)}"
        remarks.append(f"{verb} {levels} at {shown(change.at)}")
        if (last := trend.changes[-1]) != change:
            remarks.append(f"has been at {quantity(last.after, unit)} since {shown(last.at)}")
    if leak := trend.leak:
        remarks.append(
            f"grows by {quantity(leak.per_second * 60, unit)} a minute since {shown(leak.since)}"
        )
        if leak.limit and leak.seconds_to_exhaustion:
            left = quantity(leak.seconds_to_exhaustion, "seconds")
            remarks.append(f"would reach {quantity(leak.limit, unit)} in {left}")
    if series.limit and _is_saturated(series):
        remarks.append(f"reached its limit of {quantity(series.limit, unit)}")
    return remarks


def _title(series: Series) -> str:
    labels = ", ".join(series.labels.values())
    return one_line(f"{series.metric} ({labels})" if labels else series.metric, 120)


def _summary(series: Sequence[Series], total: int, judged: bool) -> str:
    if not series:
        return "No series."
    count = f"{total:,} series" + f", of which {len(series)} were kept" * (total > len(series))
    changed = [
        f"{_title(each)} {', and '.join(said)}." for each in series if (said := _remarks(each))
    ]
    if len(changed) > _TOLD:
        changed[_TOLD:] = [f"{len(changed) - _TOLD} more changed."]
    if not judged:
        latest = (
            f"{_title(each)} is {quantity(each.latest or 0, each.unit)}" for each in series[:6]
        )
        changed.append(f"Too few samples for a trend: {'; '.join(latest)}.")
    spikes = sum(len(each.trend.anomalies) for each in series)
    parts = [
        f"{count}.",
        *(changed or ["None changed."]),
        f"{counted(spikes, 'spike')}." * bool(spikes),
    ]
    return " ".join(filter(None, parts))
