"""A query in the server's own language, with its answer as series or records."""

from collections.abc import Iterable

from autodebugger.incident.logs.entries import entries
from autodebugger.incident.logs.loki import query_range
from autodebugger.incident.logs.parsing import parse
from autodebugger.incident.metrics.judging import judge
from autodebugger.incident.metrics.names import Samples
from autodebugger.incident.metrics.prometheus import Labelled, Prometheus, labelled, step_for
from autodebugger.incident.metrics.results import LokiAnswer, Metrics
from autodebugger.incident.remote import connect
from autodebugger.incident.times import Clock, Window
from autodebugger.plaintext import counted
from autodebugger.settings import Settings
from autodebugger.tools.gathered import SourceReport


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
