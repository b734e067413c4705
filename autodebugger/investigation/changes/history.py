"""When the failure was seen before, and which commits its lines come from."""

from collections.abc import Sequence
from itertools import groupby

from autodebugger.codebase import history
from autodebugger.journal.events import Event
from autodebugger.journal.facts import (
    Committed,
    ProblemSet,
    Ranking,
    Reproduction,
    RootCause,
    RunFinished,
    RunStarted,
)
from autodebugger.journal.facts.changes import (
    CommandRan,
    Commit,
    History,
    Logged,
    Occurrence,
    Repeated,
)
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import facts, latest
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError
from autodebugger.tools.dispatch import dispatch

_OF_A_RUN = (RunStarted, ProblemSet, Reproduction, RootCause, CommandRan, Committed, RunFinished)
_LOGS_SINCE = "30d"
_LINES, _SUSPECTS, _RECENT = 6, 3, 3


def note_history(session: DebugSession) -> None:
    run = session.run
    events = run.journal.events
    marks, repeated = _marks(events), latest(events, Repeated)
    if not marks and not (repeated and any(repeated.failed)):
        return
    commits, uncommitted = _commits(run)
    used = {e.event_type: e.id for e in events if e.event_type in (RootCause.TYPE, Ranking.TYPE)}
    logged, searched = _logged(session)
    fact = History(
        logged=logged, earlier=_earlier(run, marks), commits=commits, uncommitted=uncommitted
    )
    run.record(fact, [*(used.values() or [events[0].id]), *searched])


def _marks(events: Sequence[Event]) -> set[tuple[str, ...]]:
    """Two runs with a mark in common saw the same failure. One that saw none has none."""
    seen = latest(events, Reproduction)
    if seen and seen.status == "not_reproduced":
        return set()
    marks: set[tuple[str, ...]] = set()
    for _, ran in facts(events, CommandRan)[:1]:
        marks |= {("test", failure.name, failure.error) for failure in ran.failing}
    for _, cause in facts(events, RootCause):
        at_cause = (
            link for link in cause.chain if (link.file, link.line) == (cause.file, cause.line)
        )
        marks |= {("cause", link.file, link.function, link.source) for link in at_cause}
    repro = (start_of(events).problem or {}).get("repro")
    if repro and (seen or marks):
        marks.add(("request", *(str(repro.get(part)) for part in ("method", "path", "body"))))
    return marks


def _earlier(run: Run, marks: set[tuple[str, ...]]) -> list[Occurrence]:
    repo, began, found = run.workspace.repo, run.journal.events[0].timestamp, []
    past = run.journal.across(*(kind.TYPE for kind in _OF_A_RUN))
    for run_id, group in groupby(past, key=lambda event: event.run_id):
        events = list(group)
        if events[0].timestamp < began and marks & _marks(events):
            finished, made = latest(events, RunFinished), latest(events, Committed)
            occurrence = Occurrence(
                run=run_id,
                time=events[0].timestamp,
                outcome=finished.outcome if finished else "unfinished",
                commit=made.commit if made else "",
                merged=made is not None and history.is_in_head(repo, made.commit),
            )
            found.append(occurrence)
    return sorted(found, key=lambda each: each.time)


def _logged(session: DebugSession) -> tuple[Logged | None, list[str]]:
    """What the configured logs have of a crash, and the event of the search."""
    run = session.run
    settings, start = run.settings, run.journal.events[0]
    has_logs = settings.log_files or settings.loki_url or settings.elasticsearch_url
    localization = (
        session.localizer.latest if has_logs and session.url and session.scenario else None
    )
    if localization is None or not localization.symptom.exception:
        return None, []
    query = localization.symptom.exception
    for place in map(localization.flow.place, localization.symptom.traceback[:1]):
        function = localization.function_at(place).rpartition(".")[2]
        query += f' "in {function}"'
    period = {"since": _LOGS_SINCE, "until": start.timestamp.isoformat()}
    try:
        found = dispatch(
            session, "search_logs", {"query": query, "limit": 1, **period}, parents=[start.id]
        )
    except AutoDebuggerError as error:
        run.say(f"The logs were not searched for earlier occurrences. {error}", warning=True)
        return None, []
    scan = dict(found.value)
    logged = Logged(query=query, count=scan["total"] or 0, first=scan["first"], last=scan["last"])
    return logged, [found.event]


def _commits(run: Run) -> tuple[list[Commit], list[str]]:
    """The commits that last changed the lines at fault, then the latest of the first one's file."""
    repo, lines = run.workspace.repo, _lines(run.journal.events)
    reasons: dict[str, str] = {}
    uncommitted = []
    for (file, line), role in [*lines.items()][:_LINES]:
        commit = history.last_change(repo, file, line)
        if commit:
            reasons.setdefault(commit, f"It last changed {file}:{line}, {role}.")
        elif commit is not None:
            uncommitted.append(f"{file}:{line}")
    for file, _ in [*lines][:1]:
        for each in history.latest_changes(repo, file, _RECENT):
            reasons.setdefault(each.sha, f"It is among the latest to change {file}.")
    described = history.described(repo, [*reasons])
    return [Commit(**vars(each), why=reasons[each.sha]) for each in described], uncommitted


def _lines(events: Sequence[Event]) -> dict[tuple[str, int], str]:
    causes = [cause for _, cause in reversed(facts(events, RootCause)) if cause.file]
    lines = {(cause.file, cause.line): "the cause" for cause in causes}
    for link in causes[0].chain if causes else ():
        lines.setdefault((link.file, link.line), "on the way to the symptom")
    ranking = latest(events, Ranking)
    for suspect in ranking.suspects[:_SUSPECTS] if ranking and not causes else ():
        lines[suspect.file, suspect.line] = "a suspect"
    return lines
