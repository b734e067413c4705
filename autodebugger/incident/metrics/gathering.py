"""The wanted metrics from every source that has them. One that is down is named."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from autodebugger.errors import AutoDebuggerError
from autodebugger.incident.kinds import is_export
from autodebugger.incident.logs.sources import open_logs
from autodebugger.incident.metrics import prometheus, requests
from autodebugger.incident.metrics.exports import read_export
from autodebugger.incident.metrics.judging import judge
from autodebugger.incident.metrics.names import Samples, Wanted, is_of_a_dependency, meaning
from autodebugger.incident.metrics.process import Watch
from autodebugger.incident.metrics.results import Metrics
from autodebugger.incident.places import find_files, name_of
from autodebugger.incident.times import Clock
from autodebugger.settings import Settings
from autodebugger.tools.gathered import SourceReport

Reader = Callable[[], tuple[list[Samples], SourceReport]]

_NO_SOURCE = "No metrics are configured: set prometheus_url, metric_files or log_files."
_NAMED = 15


def gather(
    settings: Settings,
    repo: Path,
    wanted: Wanted,
    watch: Watch,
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
    found = watch.samples()
    reports += [watch.report] if watch.report else []
    for name, read in readers.items():
        try:
            samples, report = read()
        except AutoDebuggerError as error:
            samples, report = [], SourceReport.failed(name, error)
        found += samples
        reports.append(report)

    # Logs stand in only for the kinds that nothing else measures, since they are slow to read.
    kinds = {meaning(m)[1] for m in requests.METRICS if wanted.takes(m, meaning(m)[1])}
    if kinds := kinds - {each.kind for each in found if not is_of_a_dependency(each.metric)}:
        scan = open_logs(settings, repo, wanted.window, say)
        found += [s for s in requests.read_requests(scan, wanted.window) if s.kind in kinds]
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
