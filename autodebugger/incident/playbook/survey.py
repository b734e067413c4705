"""Send out the collectors, and put what they bring on one clock."""

from dataclasses import dataclass

from autodebugger.incident.logs.results import LogPatterns
from autodebugger.incident.metrics.results import Metrics
from autodebugger.incident.playbook import collectors
from autodebugger.incident.playbook.collectors import Collector
from autodebugger.incident.playbook.leads import change_named
from autodebugger.incident.playbook.symptoms import (
    IncidentSymptom,
    find_symptoms,
    measured,
    unmeasured,
)
from autodebugger.incident.timeline.results import ALL_ERRORS, Signal, Timeline
from autodebugger.incident.tools.timeline import get_timeline, whole
from autodebugger.journal.facts.incident import IncidentOpened, Moment, Surveyed
from autodebugger.plaintext import one_line
from autodebugger.tools.dispatch import call
from autodebugger.tools.run import Run


@dataclass(frozen=True)
class IncidentSurvey:
    timeline: Timeline
    event: str
    """The result that holds the timeline."""
    symptoms: list[IncidentSymptom]
    logs: str | None
    """The result that holds the log patterns."""
    knowledge: Collector
    saw_something: bool
    outside_window: bool
    """Whether a source answered, and a window may have left out what it has."""
    read_whole: bool
    """No source is down, and no log was cut short."""
    measured: list[str]
    unmeasured: list[str]
    """The kinds of symptom that the user speaks of, if the sources measure none of them."""


def survey(run: Run, opened: IncidentOpened, text: str, parent: str) -> IncidentSurvey:
    logs = collectors.collect_logs(run, opened, parent)
    metrics = collectors.collect_metrics(run, opened, parent)
    patterns, trends = (
        logs.results.get("analyze_log_patterns"),
        metrics.results.get("analyze_trends"),
    )
    read = whole(run, patterns, LogPatterns) if patterns else LogPatterns()
    series = whole(run, trends, Metrics).series if trends else ()
    # The commits that matter are those up to the end of the sources, which may be long ago.
    end = max(filter(None, [read.last, *(each.last for each in series)]), default=None)
    knowledge = collectors.collect_history(run, parent, end.isoformat() if end else "")
    everyone = (logs, metrics, knowledge)
    event = collectors.join(run, everyone)

    timeline = Timeline()
    if results := [handle for each in everyone for handle in each.results.values()]:
        event = call(run, get_timeline, event, results=results).event
        timeline = whole(run, event, Timeline)
    symptoms = find_symptoms(timeline, text)
    sources = tuple(collectors.sources_of(everyone))
    for source in sources:
        if source.state == "down":
            run.say(f"Going on without {source.source}. {source.detail}", warning=True)
        elif source.state == "partial":
            run.say(f"Not all of {source.source} was read. {source.detail}", warning=True)
        elif source.detail:
            run.say(f"{source.source}: {source.detail}", warning=True)
    surveyed = Surveyed(
        onset=symptoms[0].signal.began if symptoms else None,
        symptoms=tuple(map(str, symptoms)),
        timeline=tuple(
            Moment(time=each.began, source=each.source, text=_told(each), evidence=each.evidence)
            for each in timeline.signals
            if each.began and each.name != ALL_ERRORS and not each.faint
        ),
        sources=sources,
    )
    run.record(surveyed, [event])
    return IncidentSurvey(
        timeline,
        event,
        symptoms,
        patterns,
        knowledge,
        saw_something=bool(read.total or series),
        outside_window=bool(opened.since or opened.until)
        and any(source.state != "down" for source in (*logs.sources, *metrics.sources)),
        read_whole=all(source.state != "down" for source in sources)
        and all(source.state == "ok" for source in logs.sources),
        measured=measured(timeline, bool(read.total)),
        unmeasured=unmeasured(timeline, bool(read.total), text),
    )


def _told(signal: Signal) -> str:
    if signal.source == "change":
        return change_named(signal)
    if signal.source == "log":
        return f"`{one_line(signal.name, 140)}`: {signal.text}"
    return f"{signal.name} {signal.text}"
