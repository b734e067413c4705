"""Tools that put what other tools gathered on one clock, and compare its parts."""

import os
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field

from autodebugger.incident.diagnostics.git_log import RecentChanges
from autodebugger.incident.logs.records import LoggedFrame, LogPatterns, LogRecords
from autodebugger.incident.metrics.series import Metrics
from autodebugger.incident.timeline import (
    deploys,
    diffs,
    log_signals,
    metric_signals,
)
from autodebugger.incident.timeline.signals import Alignment, Signal, Tie, Timeline, align
from autodebugger.incident.tools.common import ResponseFormat, deliver
from autodebugger.journal.events import Event
from autodebugger.journal.facts import ToolResult
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.log import latest
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted
from autodebugger.tools.dispatch import Citing
from autodebugger.tools.registry import tool
from autodebugger.tools.results import read_artifact

PLUGIN = "Timeline"

Result = TypeVar("Result", bound=BaseModel)
SignalId = Annotated[str, Field(description="An id from get_timeline, such as L2.")]

_READ = ("analyze_log_patterns", "search_logs", "analyze_trends", "git_recent_changes")


class CitedTimeline(Timeline, Citing, frozen=True):
    pass


class CitedAlignment(Alignment, Citing, frozen=True):
    pass


class CitedTie(Tie, Citing, frozen=True):
    pass


@tool(PLUGIN, default=False)
def get_timeline(
    session: DebugSession,
    results: Annotated[
        tuple[str, ...], Field(description="Handles such as e12. Default: the latest of each tool.")
    ] = (),
    response_format: ResponseFormat = "concise",
) -> Timeline:
    """Line up what analyze_log_patterns, analyze_trends and git_recent_changes have given in this
    run: which log patterns and metrics changed and when, and what was deployed."""
    run = session.run
    given = _chosen(run, results)
    signals: list[Signal] = []
    moments, announced = [], []
    if event := given.get("analyze_log_patterns"):
        logs = whole(run, event.id, LogPatterns)
        signals += log_signals.log_signals(logs, event.id)
        moments += [logs.first, logs.last]
        announced += [(each.example, event.id) for each in deploys.announcements(logs.patterns)]
    if event := given.get("search_logs"):
        records = whole(run, event.id, LogRecords).records
        announced += [(record, event.id) for record in records if deploys.announces(record)]
    if event := given.get("analyze_trends"):
        metrics = whole(run, event.id, Metrics)
        signals += metric_signals.metric_signals(metrics, event.id)
        moments += [time for each in metrics.series for time in (each.first, each.last)]
    start, end = (pick(filter(None, moments), default=None) for pick in (min, max))
    if start and end:
        event = given.get("git_recent_changes")
        commits = whole(run, event.id, RecentChanges).commits if event else ()
        opening = start + (end - start) / 100
        late = end + timedelta(seconds=1)
        commits = tuple(
            commit
            for commit in commits
            if start - deploys.LOOK_BACK <= commit.time <= late and not _is_first(run, commit.sha)
        )
        signals += deploys.change_signals(announced, commits, event.id if event else "", opening)
    signals = _numbered(sorted(signals, key=lambda s: (not s.began, s.began or 0)))
    moved = sum(s.source != "change" and s.began is not None for s in signals)
    made = sum(signal.source == "change" for signal in signals)
    timeline = CitedTimeline(
        cites=tuple(event.id for event in given.values()),
        summary=f"Changed: {moved} of {counted(len(signals) - made, 'signal')}. "
        f"Deploys and commits: {made}.",
        start=start,
        end=end,
        signals=tuple(signals),
    )
    return deliver(run, timeline, response_format)


@tool(PLUGIN, default=False)
def line_up(session: DebugSession, cause: SignalId, effect: SignalId) -> Alignment:
    """Say whether one signal's timing lets it be the cause of another. The verdict is fits,
    unchanged, too_late, too_early or too_short."""
    event, timeline = latest_timeline(session.run)
    found = align(_signal(timeline, cause), _signal(timeline, effect), timeline)
    return CitedAlignment(cites=(event,), **dict(found))


@tool(PLUGIN, default=False)
def relate_change(
    session: DebugSession,
    change: SignalId,
    signal: SignalId,
    names: Annotated[
        tuple[str, ...], Field(description="An address, table or setting to look for in the diff.")
    ] = (),
) -> Tie:
    """Say whether a deploy's or a commit's diff touches the code in a signal's traceback, or any
    of the names. It needs a detailed git_recent_changes in the timeline."""
    event, timeline = latest_timeline(session.run)
    found = tie_between(session.run, _signal(timeline, change), _signal(timeline, signal), names)
    return CitedTie(cites=(event,), **dict(found))


def tie_between(run: Run, change: Signal, signal: Signal, names: Sequence[str]) -> Tie:
    if change.source != "change":
        raise InputError(f"{change.id} is no deploy or commit.", "Their ids begin with C.")
    known = (whole(run, e.id, RecentChanges) for e in _results(run, "git_recent_changes"))
    by_sha = {commit.sha: commit for found in known for commit in found.commits if commit.diff}
    commits = [by_sha[sha] for sha in change.commits if sha in by_sha]
    files = list(dict.fromkeys(file for commit in commits for file in commit.files))
    if files and not (files := [file for file in files if is_included(run, file)]):
        outside = "It touches none of the files that --include names."
        return Tie(summary=outside, changes_behaviour=False, related=False)
    changed = [hunk for commit in commits for hunk in diffs.hunks(commit.sha, commit.diff)]
    changed = [hunk for hunk in changed if is_included(run, hunk.file)]
    found = diffs.connect(files, changed, own_frames(run, signal.frames), names)
    acting = {hunk.commit for hunk in changed if not diffs.is_inert(hunk.file)}
    sha = found.commit or (acting.pop() if len(acting) == 1 else "")
    if sha and len(change.commits) > 1:
        which = f"{found.summary} That is in {deploys.commit_named(by_sha[sha])}."
        return found.model_copy(update={"summary": which, "commit": sha})
    return found


def own_frames(run: Run, frames: Sequence[LoggedFrame]) -> list[LoggedFrame]:
    """Those in the project, by their paths there. The service may have run in another folder."""
    repo, own = run.workspace.repo, []
    for frame in frames:
        parts = [part for part in PurePosixPath(frame.file.replace("\\", "/")).parts if part != "/"]
        if {"site-packages", "dist-packages", "node_modules", "..", "lib64"} & set(parts):
            continue
        endings = ("/".join(parts[n:]) for n in range(len(parts)))
        file = next((end for end in endings if os.path.isfile(repo / end)), None)
        if file and is_included(run, file):
            own.append(frame.model_copy(update={"file": file}))
    return own


def latest_timeline(run: Run) -> tuple[str, Timeline]:
    if not (made := _results(run, "get_timeline")):
        raise InputError("This run has no timeline yet.", "Call get_timeline first.")
    return made[-1].id, whole(run, made[-1].id, Timeline)


def whole(run: Run, result: str, kind: type[Result]) -> Result:
    """All of a tool's result: from its artifact, if the journal has only the concise form."""
    output = run.journal.value(result)
    handle = output.get("handle")
    return kind.model_validate(read_artifact(run, handle) if handle else output)


def is_included(run: Run, file: str) -> bool:
    """Whether a file of the project is among those that `--include` names."""
    opened = latest(run.journal.events, IncidentOpened)
    return not (opened and opened.include) or matches(file, opened.include)


def matches(file: str, include: Sequence[str]) -> bool:
    """A pattern is a glob for a path or a name, or a folder."""
    globs = [glob for each in include for glob in (each, each.replace("**/", ""))]
    globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
    return any(fnmatch(file, form) for glob in globs for form in (glob, f"*/{glob}", f"{glob}/*"))


def _chosen(run: Run, handles: Sequence[str]) -> dict[str, Event]:
    known = {event.id: event for event in _results(run, *_READ)}
    if unknown := [handle for handle in handles if handle not in known]:
        raise InputError(f"{unknown[0]!r} is no result of {', '.join(_READ)}.")
    if not known:
        raise InputError("There is nothing to line up.", f"Call {', '.join(_READ)} first.")
    return {known[handle].payload["tool"]: known[handle] for handle in handles or known}


def _results(run: Run, *tools: str) -> list[Event]:
    return [
        event
        for event in run.journal.events
        if event.event_type == ToolResult.TYPE
        if event.payload["tool"] in tools and event.payload["error"] is None
    ]


def _is_first(run: Run, sha: str) -> bool:
    """The commit that adds everything names everything, and changed nothing."""
    from autodebugger.support.git import try_git

    return not try_git(run.workspace.repo, "rev-parse", "--verify", "--quiet", f"{sha}^").ok


def _numbered(signals: Sequence[Signal]) -> list[Signal]:
    counts: Counter[str] = Counter()
    numbered = []
    for signal in signals:
        counts[letter := signal.source[0].upper()] += 1
        numbered.append(signal.model_copy(update={"id": f"{letter}{counts[letter]}"}))
    return numbered


def _signal(timeline: Timeline, name: str) -> Signal:
    by_id = {signal.id: signal for signal in timeline.signals}
    if name not in by_id:
        raise InputError(f"The timeline has no signal {name!r}.", f"It has: {', '.join(by_id)}.")
    return by_id[name]
