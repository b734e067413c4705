"""Past runs that confirmed a cause, as known issues."""

from collections import defaultdict

from autodebugger.incident.knowledge.results import KnownIssue
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Committed, ProblemSet, RootCause, RunFinished, RunStarted
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import Journal, latest

_TELLING = (RunStarted, ProblemSet, RootCause, Committed, RunFinished)


def past_runs(journal: Journal) -> list[KnownIssue]:
    """The latest first. A cause that was found again for the same problem is listed once."""
    runs: defaultdict[str, list[Event]] = defaultdict(list)
    for event in journal.across(*(fact.TYPE for fact in _TELLING)):
        if event.run_id != journal.run_id:
            runs[event.run_id].append(event)
    issues: dict[tuple[str, str], KnownIssue] = {}
    for events in sorted(runs.values(), key=lambda events: events[0].timestamp, reverse=True):
        found, commit = Findings.of(events), latest(events, Committed)
        if cause := found.cause:
            issue = KnownIssue(
                title=found.title,
                cause=cause.summary,
                run=found.run_id,
                when=found.began,
                outcome=found.finished.outcome if found.finished else "",
                place=cause.place,
                commit=commit.commit if commit else "",
            )
            issues.setdefault((issue.title, issue.cause), issue)
    return list(issues.values())
