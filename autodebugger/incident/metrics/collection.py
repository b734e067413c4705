"""From the sources of metrics to a result: each series with its limit, its trend and a summary."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from autodebugger.incident.gathered import SourceReport
from autodebugger.incident.inputs import find_files, is_export, name_of
from autodebugger.incident.logs.entries import entries
from autodebugger.incident.logs.log_sources import open_logs
from autodebugger.incident.logs.loki import query_range
from autodebugger.incident.logs.parser import parse
from autodebugger.incident.metrics import access_logs, prometheus
from autodebugger.incident.metrics.exports import read_export
from autodebugger.incident.metrics.meanings import (
    LIMIT,
    Samples,
    Wanted,
    is_of_a_dependency,
    meaning,
    rates,
)
from autodebugger.incident.metrics.prometheus import Labelled, Prometheus, labelled, step_for
from autodebugger.incident.metrics.series import LokiAnswer, Metrics, Series
from autodebugger.incident.metrics.trends import FEWEST, MAX_POINTS, find_trend, thinned
from autodebugger.incident.servers import connect
from autodebugger.incident.times import Clock, Window, shown, utc
from autodebugger.incident.units import quantity
from autodebugger.settings import Settings
from autodebugger.support.errors import AutoDebuggerError
from autodebugger.support.plaintext import counted, one_line
from autodebugger.target.process_sampler import ProcessSampler

Reader = Callable[[], tuple[list[Samples], SourceReport]]

_NO_SOURCE = "No metrics are configured: set prometheus_url, metric_files or log_files."
_NAMED = 15
MAX_SERIES = 200
_SATURATED = 0.95
_TOLD = 4
# Differences below these are not worth a word, however steady the series is otherwise.
_LEAST_BY_UNIT = {"seconds": 0.005, "ratio": 0.005, "cores": 0.1, "bytes": 2.0**20}
_LEAST_BY_KIND = {"files": 2.5, "threads": 2.5, "connections": 1.5, "queue": 1.5}
_PROCESS = "process"
_PROCESS_UNITS = {"memory": "bytes", "memory_limit": "bytes", "cpu": "cores"}


def gather(
    settings: Settings,
    repo: Path,
    wanted: Wanted,
    sampler: ProcessSampler,
    say: Callable[[str], None],
    ceiling: float | None = None,
) -> Metrics:
    paths, reports = find_files(settings.metric_files, repo, is_export)
    readers: dict[str, Reader] = {}
    for path in paths:
        name = name_of(path, repo)
        readers[name] = partial(read_export, path, name, Clock.of(settings), settings.metric_names)
    if settings.prometheus_url:
        readers[prometheus.NAME] = partial(prometheus.read_prometheus, settings, wanted)
    found = _sampled(sampler)
    if sampler.error:
        reports.append(SourceReport.failed(_PROCESS, sampler.error))
    elif found:
        reports.append(SourceReport(source=_PROCESS))
    for name, read in readers.items():
        try:
            samples, report = read()
        except AutoDebuggerError as error:
            samples, report = [], SourceReport.failed(name, error)
        found += samples
        reports.append(report)

    # Logs stand in only for the kinds that nothing else measures, since they are slow to read.
    kinds = {meaning(m)[1] for m in access_logs.METRICS if wanted.takes(m, meaning(m)[1])}
    if kinds := kinds - {each.kind for each in found if not is_of_a_dependency(each.metric)}:
        scan = open_logs(settings, repo, wanted.window, say)
        found += [s for s in access_logs.read_requests(scan, wanted.window) if s.kind in kinds]
        reports += scan.reports

    chosen = [
        replace(samples, points=[point for point in samples.points if point[0] in wanted.window])
        for samples in found
        if wanted.fits(samples)
    ]
    result = judge(chosen, ceiling)
    missing = tuple(
        name
        for name in wanted.names
        if not any(Wanted((name,)).takes(s.metric, s.kind, s.origin) for s in result.series)
    )
    summary = result.summary if reports else _NO_SOURCE
    if reports and not result.series and found:
        others = list(dict.fromkeys(samples.metric for samples in found))[:_NAMED]
        summary = f"No such series in that time. The sources have {', '.join(others)}."
    elif missing and result.series:
        summary += f" No source has {', '.join(missing)}."
    update = {"summary": summary, "sources": tuple(reports), "missing": missing}
    return result.model_copy(update=update)


def ask_prometheus(settings: Settings, promql: str, window: Window, step: float | None) -> Metrics:
    """A window with no start is one instant."""
    with connect(settings, "prometheus") as remote:
        server, span = Prometheus(remote), window.closed()
        if window.since == span.since:
            answer = server.range(promql, span, round(step or step_for(span), 3))
        else:
            answer = server.instant(promql, None if window.is_open else window.until)
    gaps = server.warnings
    if unusable := sum(not points for _, points in answer):
        gaps.append(f"{unusable:,} series had only NaN or infinite values.")
    found = _judged(answer, promql, "prometheus")
    return found.model_copy(update={"sources": (SourceReport.of("prometheus", gaps),)})


def ask_loki(settings: Settings, logql: str, window: Window, most: int) -> LokiAnswer:
    with connect(settings, "loki") as remote:
        result = query_range(remote, logql, window, most, step_for(window))
        with remote.reading():
            matrix = labelled(result.matrix)
    sources = (SourceReport.of("loki", result.gaps()),)
    if matrix:
        found = _judged(matrix, logql, "loki")
        return LokiAnswer(
            summary=found.summary, sources=sources, total=found.total, series=found.series
        )
    clock = Clock.of(settings)
    parsed = [parse(entry, clock) for stream in result.streams() for entry in entries(stream)]
    parsed.sort(key=lambda each: each.time or 0.0)
    return LokiAnswer(
        summary=f"{counted(len(parsed), 'record')}, {window}.",
        sources=sources,
        total=len(parsed),
        records=tuple(each.record().model_copy(update={"source": "loki"}) for each in parsed),
    )


def _judged(answer: Iterable[Labelled], query: str, source: str) -> Metrics:
    """The values stay as the server gave them, since the query may have made anything of them."""
    return judge(
        [
            Samples(labels.pop("__name__", query), "other", points, "", query, source, labels)
            for labels, points in answer
        ]
    )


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
    count = f"{total:,} series" + (
        f", of which {len(series)} were kept" if total > len(series) else ""
    )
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
        f"{counted(spikes, 'spike')}." if spikes else "",
    ]
    return " ".join(filter(None, parts))


def _sampled(sampler: ProcessSampler) -> list[Samples]:
    return [
        Samples(
            metric,
            meaning(metric)[1],
            rates(points) if metric == "cpu" else list(points),
            _PROCESS_UNITS.get(metric, ""),
            source=_PROCESS,
            labels={"pid": str(pid)},
        )
        for (pid, metric), points in list(sampler.points.items())
    ]
