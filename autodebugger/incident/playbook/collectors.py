"""The collectors with no model. They gather, and decide nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autodebugger.errors import AutoDebuggerError
from autodebugger.incident.logs.results import LogPatterns
from autodebugger.incident.timeline import changes
from autodebugger.incident.tools.timeline import whole
from autodebugger.journal.facts.incident import IncidentOpened, Source
from autodebugger.tools.causal import merge, spawn
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.gathered import Gathered
from autodebugger.tools.run import Run

LOGS, METRICS, KNOWLEDGE = "LogCollector", "MetricCollector", "KnowledgeCollector"

_PATTERNS = 500
_COMMITS = 30


@dataclass
class Collector:
    """One agent's calls. A source that is down is named, and the others are still read."""

    run: Run
    name: str
    spawned: str
    results: dict[str, str] = field(default_factory=dict)
    """The handle of each tool's result."""
    sources: list[Source] = field(default_factory=list)

    @classmethod
    def start(cls, run: Run, name: str, task: str, *parents: str) -> "Collector":
        return cls(run, name, spawn(run, name, task, parents).id)

    def gather(self, tool: str, source: str, *parents: str, **arguments: Any) -> str | None:
        given = {name: value for name, value in arguments.items() if value != ""}
        try:
            answer = dispatch(
                self.run, tool, given, agent=self.name, parents=[self.spawned, *parents]
            )
        except AutoDebuggerError as error:
            self.sources.append(Source(source=source, state="down", detail=str(error)))
            return None
        if isinstance(answer.value, Gathered):
            self.sources += [Source(**dict(each)) for each in answer.value.sources]
        self.results[tool] = answer.event
        return answer.event


def collect_logs(run: Run, opened: IncidentOpened, parent: str) -> Collector:
    collector = Collector.start(run, LOGS, "Find the log patterns, and what was deployed.", parent)
    window = {"since": opened.since, "until": opened.until}
    if found := collector.gather("analyze_log_patterns", "logs", limit=_PATTERNS, **window):
        logs = whole(run, found, LogPatterns)
        if logs.total is not None:
            run.say(logs.summary, warning=bool(logs.unread_lines))
        # A pattern keeps only its first record, and each deploy matters.
        repeated = [each for each in changes.announcements(logs.patterns) if each.count > 1]
        if query := changes.search_for(repeated):
            collector.gather(
                "search_logs", "logs", found, query=query, regex=True, limit=100, **window
            )
    return collector


def collect_metrics(run: Run, opened: IncidentOpened, parent: str) -> Collector:
    collector = Collector.start(run, METRICS, "Find change points and leaks.", parent)
    collector.gather("analyze_trends", "metrics", since=opened.since, until=opened.until)
    return collector


def collect_history(run: Run, parent: str, until: str) -> Collector:
    collector = Collector.start(run, KNOWLEDGE, "Find commits, runbooks and past runs.", parent)
    if (run.workspace.repo / ".git").exists():
        collector.gather(
            "git_recent_changes", "git", until=until, limit=_COMMITS, response_format="detailed"
        )
    return collector


def join(run: Run, collectors: Sequence[Collector]) -> str:
    """Journal the meeting of their results, and return that event."""
    ports = {tool: handle for each in collectors for tool, handle in each.results.items()}
    return merge(run, ports, list(ports), parents=[each.spawned for each in collectors]).id


def sources_of(collectors: Sequence[Collector]) -> Iterator[Source]:
    """Each once, at its worst."""
    every = [source for collector in collectors for source in collector.sources]
    for name in dict.fromkeys(source.source for source in every):
        reports = (source for source in every if source.source == name)
        yield max(reports, key=lambda source: ("ok", "partial", "down").index(source.state))
