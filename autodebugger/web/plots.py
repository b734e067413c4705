"""The metrics that a run has read, with their points, and the deploys to set them against."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from autodebugger.incident.metrics.series import Series
from autodebugger.journal.events import Event
from autodebugger.journal.facts import ToolResult
from autodebugger.journal.facts.incident import Collected
from autodebugger.journal.log import latest
from autodebugger.web.shapes import Shape

MAX_PLOTS = 24
MAX_ARTIFACT_BYTES = 32 * 2**20


class Plot(Shape, frozen=True):
    event: str
    """The tool result that it is from."""
    series: Series


class Deploy(Shape, frozen=True):
    at: datetime
    label: str


class Plots(Shape, frozen=True):
    plots: list[Plot]
    """The latest reading of each series. Those that changed come first."""
    deploys: list[Deploy]


def plots_of(events: Sequence[Event], folder: Path) -> Plots:
    plots: dict[object, Plot] = {}
    deploys: dict[datetime, Deploy] = {}
    for event in events:
        output = event.payload.get("output") if event.event_type == ToolResult.TYPE else None
        if not isinstance(output, dict):
            continue
        for series in _series(output, folder):
            key = series.metric, series.source, tuple(sorted(series.labels.items()))
            plots[key] = Plot(event=event.id, series=series)
        deploys |= {deploy.at: deploy for deploy in _commits(output)}
    if baselined := latest(events, Collected):
        changes = (moment for moment in baselined.timeline if moment.source == "change")
        deploys = {each.time: Deploy(at=each.time, label=each.text) for each in changes} or deploys
    ranked = sorted(
        plots.values(), key=lambda p: not (p.series.trend.change or p.series.trend.leak)
    )
    return Plots(plots=ranked[:MAX_PLOTS], deploys=[deploys[at] for at in sorted(deploys)])


def _series(output: dict[str, Any], folder: Path) -> Iterator[Series]:
    """A concise answer has no points; its artifact does."""
    if not isinstance(listed := output.get("series"), list) or not listed:
        return
    with suppress(OSError, ValueError, LookupError, TypeError):
        artifact = (folder / output["handle"]).resolve()
        if artifact.is_relative_to(folder) and artifact.stat().st_size <= MAX_ARTIFACT_BYTES:
            listed = list(json.loads(artifact.read_bytes())["result"]["series"])
    for data in listed:
        with suppress(ValidationError):
            if (series := Series.model_validate(data)).points:
                yield series


def _commits(output: dict[str, Any]) -> Iterator[Deploy]:
    """They stand for the deploys in a run that has no survey of those."""
    commits = output.get("commits")
    for commit in commits if isinstance(commits, list) else ():
        with suppress(ValidationError, LookupError, TypeError):
            name = next(iter(commit.get("tags") or ()), commit["sha"][:7])
            yield Deploy(at=commit["time"], label=f"{name} {commit['subject']}")
