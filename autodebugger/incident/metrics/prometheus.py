"""Prometheus's HTTP API, and the queries for a service whose metrics have the usual names."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from autodebugger.incident.gathered import SourceReport
from autodebugger.incident.metrics.meanings import (
    ROUTE_LABELS,
    STATUS_LABELS,
    Samples,
    Wanted,
    meaning,
    unit_of,
)
from autodebugger.incident.metrics.series import Point
from autodebugger.incident.servers import SourceServer, connect
from autodebugger.incident.times import Window
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError

NAME = "prometheus"
SAMPLES = 240
PAGE = 11_000
"""The most points of one series that Prometheus gives for one query."""

_MOST_PAGES = 10
_MOST_NAMES = 3
_BARE_NAME = re.compile(r"[A-Za-z_:][\w:]*", re.ASCII)
_OWN = r"(?!prometheus_|promhttp_|.*client)"
_HISTOGRAM = rf"{_OWN}.*(?:http|request).*(?:duration|latency).*_bucket"
# Django's and Flask's exporters also count some kinds of request apart.
_SOME = r"(?!.*_(?:ajax|unknown|streaming|exceptions|before_middlewares|bytes)_)"
_REQUESTS = (
    rf"{_OWN}{_SOME}(?:.*http.*(?:request|response)s?(?:_\w+)?|\w*requests)"
    r"_total(?:_by_status\w*)?"
)
_USUAL = {
    "latency_p99": _HISTOGRAM,
    "latency_p95": _HISTOGRAM,
    "latency_p50": _HISTOGRAM,
    "request_rate": rf"{_REQUESTS}|{_HISTOGRAM.replace('_bucket', '_count')}",
    "error_rate": rf"{_REQUESTS}|{_HISTOGRAM.replace('_bucket', '_count')}",
    "memory": "process_resident_memory_bytes|container_memory_working_set_bytes",
    "memory_limit": "container_spec_memory_limit_bytes",
    "cpu": "process_cpu_seconds_total|container_cpu_usage_seconds_total",
    "open_files": "process_open_fds",
    "open_files_limit": "process_max_fds",
    "threads": "process_threads|process_thread_count",
    "connections": r".*pool.*(?:in_use|checked_?out|active|used)(?:_connections)?",
    "connections_limit": r".*pool_(?:size|max|max_size|max_connections|limit)",
}
"""For each of our names, those that the common exporters give it."""

Labelled = tuple[dict[str, str], list[Point]]


@dataclass
class Prometheus:
    remote: SourceServer
    warnings: list[str] = field(default_factory=list)

    def instant(self, promql: str, time: float | None) -> list[Labelled]:
        at = {} if time is None else {"time": f"{time:.3f}"}
        return self._query("query", {"query": promql, **at})

    def range(self, promql: str, window: Window, step: float) -> list[Labelled]:
        """Takes a long range in several queries. The last sample is at the window's end."""
        count = math.floor((window.until - window.since) / step) + 1
        if count > PAGE * _MOST_PAGES:
            raise InputError(
                f"That is {count:,} samples a series, and {PAGE * _MOST_PAGES:,} is the most.",
                "Take a longer step or a shorter time.",
            )
        first = window.until - (count - 1) * step
        series: dict[tuple[tuple[str, str], ...], list[Point]] = {}
        for done in range(0, count, PAGE):
            # Half a step of slack, so that rounding to milliseconds loses no sample.
            start, end = first + done * step, first + (min(done + PAGE, count) - 0.5) * step
            asked = {"query": promql, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": step}
            for labels, points in self._query("query_range", asked):
                series.setdefault(tuple(labels.items()), []).extend(points)
        return [(dict(labels), points) for labels, points in series.items()]

    def names(self, selector: str, window: Window) -> list[str]:
        asked = {"start": f"{window.since:.3f}", "end": f"{window.until:.3f}"}
        asked |= {"match[]": f"{{{selector}}}"} if selector else {}
        answer = self.remote.ask("GET", "api/v1/label/__name__/values", params=asked)
        with self.remote.reading():
            return sorted(map(str, answer["data"] or ()))

    def _query(self, endpoint: str, asked: Mapping[str, Any]) -> list[Labelled]:
        form = {**asked, "timeout": f"{math.ceil(self.remote.timeout * 900)}ms"}
        answer = self.remote.ask("POST", f"api/v1/{endpoint}", data=form)
        with self.remote.reading():
            self.warnings += map(str, answer.get("warnings") or ())
            kind, result = answer["data"]["resultType"], answer["data"]["result"]
            if kind == "string":
                raise InputError("The query gives a text.", "Ask for numbers.")
            if kind != "scalar" and any(
                "histogram" in e or "histograms" in e for e in result or ()
            ):
                self.warnings.append("Native histograms were left out: use histogram_quantile.")
            return labelled([{"metric": {}, "value": result}] if kind == "scalar" else result)


def labelled(result: Any) -> list[Labelled]:
    """A vector or a matrix. NaN, which stands for no requests, is a gap."""
    found = []
    for series in result or ():
        pairs = [series["value"]] if "value" in series else series.get("values", ())
        points = {float(time): float(value) for time, value in pairs}
        usable = sorted((t, v) for t, v in points.items() if abs(v) < 1e100 and 0 <= t < 1e10)
        found.append(({str(k): str(v) for k, v in series["metric"].items()}, usable))
    return found


def step_for(window: Window) -> float:
    return float(max(math.ceil((window.until - window.since) / SAMPLES), 1))


def read_prometheus(settings: Settings, wanted: Wanted) -> tuple[list[Samples], SourceReport]:
    window = wanted.window.closed()
    step = step_for(window)
    selector = settings.prometheus_selector.strip().removeprefix("{").removesuffix("}").strip(", ")
    span = f"[{max(int(step), settings.prometheus_rate_seconds)}s]"
    found: dict[tuple[str, str], Samples] = {}
    notes: set[str] = set()
    with connect(settings, "prometheus") as remote:
        server = Prometheus(remote)
        names = server.names(selector, window)
        for metric, name in _choices(names, settings.metric_names, wanted):
            promql, unit = _promql(metric, name, names, selector, span)
            try:
                answer = server.range(promql, window, step)
            except InputError as error:
                server.warnings.append(f"{metric}: {error}")
                continue
            if not answer and span in promql and metric != "error_rate":
                notes.add(f"A rate over {span} gave nothing: raise prometheus_rate_seconds.")
            template = Samples(metric, meaning(metric)[1], [], unit, promql, NAME)
            for labels, points in answer:
                labels.pop("__name__", None)
                if points:
                    samples = replace(template, points=points, labels=labels)
                    found.setdefault((metric, repr(labels)), samples)
    if not names:
        notes.add(f"It has no series for {{{selector}}} {window}.")
    if not selector and len({samples.labels.get("job") for samples in found.values()}) > 1:
        notes.add("The series are of several jobs; prometheus_selector chooses the service's.")
    return list(found.values()), SourceReport.of(NAME, server.warnings, notes)


def _choices(
    names: Sequence[str], mapped: Mapping[str, str], wanted: Wanted
) -> Iterator[tuple[str, str]]:
    """Our name for each metric to get, with the server's name or the user's query for it."""
    for metric in dict.fromkeys([*_USUAL, *mapped]):
        if not wanted.takes(metric, meaning(metric)[1]):
            continue
        if metric not in mapped:
            usual = [name for name in names if re.fullmatch(_USUAL[metric], name.replace(".", "_"))]
            # A counter has the status of an answer more often than a histogram does.
            usual.sort(key=lambda name: metric == "error_rate" and name.endswith("_count"))
            yield from ((metric, name) for name in usual[:_MOST_NAMES])
        else:
            yield metric, mapped[metric]
    # A name or a glob may also be the server's own.
    own = Wanted(tuple(name for name in wanted.names if name not in _USUAL))
    fitting = [name for name in names if own.names and own.takes(name, "")]
    yield from ((name, name) for name in fitting[:20])


def _promql(
    metric: str, name: str, names: Sequence[str], selector: str, span: str
) -> tuple[str, str]:
    """The query, and the unit of what it gives."""
    kind = meaning(metric)[1]
    name = next((n for n in (f"{name}_bucket", f"{name}_total") if n in names), name)
    is_bare = bool(_BARE_NAME.fullmatch(name))
    if not (is_bare or name in names):
        units = {"latency": "seconds", "memory": "bytes", "disk": "bytes", "cpu": "cores"}
        return name, "ratio" if metric == "error_rate" else units.get(kind, "")
    # From version 3 on, names may keep OpenTelemetry's dots, and are then written in quotes.
    statuses, routes = (
        [
            f'"{label}"' if "." in label else label
            for label in labels
            if "." not in label or not is_bare
        ]
        for labels in (STATUS_LABELS, ROUTE_LABELS)
    )
    groups = ", ".join(("job", *routes))

    def chosen(*more: str) -> str:
        matchers = ",".join(filter(None, ("" if is_bare else json.dumps(name), selector, *more)))
        return f"{name if is_bare else ''}{{{matchers}}}"

    def by_status(test: str) -> str:
        rates = " or ".join(f"rate({chosen(label + test)}{span})" for label in statuses)
        return f"sum by ({groups}) ({rates})"

    unit, factor = unit_of(name)
    scaled = f" * {factor!r}" if factor != 1 else ""
    if name.endswith("_bucket") and (quantile := re.search(r"p(\d\d+)", metric)):
        buckets = f"sum by (le, {groups}) (rate({chosen()}{span}))"
        return f"histogram_quantile(0.{quantile[1]}, {buckets}){scaled}", unit
    if not re.search(r"_(total|count|sum|bucket)$|_total_by_", name) or kind == "threads":
        return f"{chosen()}{scaled}", unit
    if metric == "error_rate" and meaning(name)[1] != "errors":
        failed, answered = by_status('=~"5.."'), by_status('!=""')
        return f"({failed} or 0 * {answered}) / {answered}", "ratio"
    if kind in ("traffic", "errors"):
        return f"sum by ({groups}) (rate({chosen()}{span}))", "per second"
    return f"rate({chosen()}{span}){scaled}", "cores" if kind == "cpu" else "per second"
