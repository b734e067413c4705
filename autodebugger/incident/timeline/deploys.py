"""Deploys and other changes, from the lines that announce them and from the history."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from autodebugger.incident.diagnostics.git_log import RecentCommit
from autodebugger.incident.logs.records import LogPattern, LogRecord
from autodebugger.incident.timeline.signals import Signal
from autodebugger.incident.units import clock
from autodebugger.support.plaintext import one_line

LOOK_BACK = timedelta(days=2)
"""How long before the sources begin a commit may still be what was deployed in them."""

_ANNOUNCES = re.compile(
    r"deploy|roll(?:ed|ing)?[ -]?(?:out|back)|\brelease\b|upgrad|migrat|fail(?:ed)?[ -]?over"
    r"|(?:start|boot|running)\w*.{0,60}(?:version|\bv\d|commit|revision|build|\bsha\b)"
    r"|(?:config|setting|flag|secret|credential|certificate)\w*.{0,60}"
    r"(?:reload|chang|updat|appl|enabl|disabl|toggl|rotat)"
    r"|(?:reload|chang|updat|appli|enabl|disabl|rotat)\w*.{0,30}(?:config|setting|flag|secret)",
    re.IGNORECASE,
)
_RARE = 30
_SHA = re.compile(r"(?<![0-9a-f])[0-9a-f]{7,40}\b")
_VERSION = re.compile(r"(?<![\w.])v?(\d+\.\d+\.\d+)(?![\d.]*\.\d)")
_MOST = 12


def announcements(patterns: Sequence[LogPattern]) -> list[LogPattern]:
    """The rare patterns that tell of a change."""
    return [each for each in patterns if each.count <= _RARE and announces(each.example)]


def announces(record: LogRecord) -> bool:
    if record.level in ("error", "critical") or record.request:
        return False
    return bool(_ANNOUNCES.search(record.message[:500] or _said(record)[:500]))


def search_for(patterns: Sequence[LogPattern]) -> str:
    """A regular expression that finds the records of these patterns."""
    longest = (max(pattern.template.split("<*>"), key=len).strip()[:60] for pattern in patterns)
    return "|".join(re.escape(text) for text in list(dict.fromkeys(longest))[:10] if text)


def change_signals(
    records: Sequence[tuple[LogRecord, str]],
    commits: Sequence[RecentCommit],
    history: str,
    start: datetime,
) -> list[Signal]:
    """`records` come with their evidence. `commits` are newest first, from the event `history`.

    Nothing is known of the time before `start`.
    """
    waiting = list(reversed(commits))
    signals = list(_deploys(records, waiting, start))
    signals += [
        Signal(
            source="change",
            name=commit_named(commit),
            kind="commit",
            course="once",
            text=f"committed at {clock(commit.time)}",
            began=commit.time,
            commits=(commit.sha,),
            evidence=history,
        )
        for commit in waiting
    ]
    return sorted(signals, key=lambda signal: signal.began or 0)[-_MOST:]


def _deploys(
    records: Sequence[tuple[LogRecord, str]], waiting: list[RecentCommit], start: datetime
) -> Iterator[Signal]:
    """Each deploy takes the commits that it brought out of `waiting`."""
    known, seen = list(waiting), set[object]()
    timed = [(record.time, record, evidence) for record, evidence in records if record.time]
    for time, record, evidence in sorted(timed, key=lambda each: each[0]):
        said = _said(record)
        names = {*_SHA.findall(said), *re.findall(r"[\w.-]*\w", said)}
        named = [c for c in known if any(_is_called(c, name) for name in names)]
        marks = {*(commit.sha for commit in named), *_VERSION.findall(said)} or {(time, said)}
        if marks <= seen:
            continue  # Another worker, or the end of the same rollout.
        seen |= marks
        if named:
            last = max((n + 1 for n, commit in enumerate(waiting) if commit in named), default=0)
        else:
            is_code = re.search(r"deploy|release|roll|version|upgrad", said, re.IGNORECASE)
            last = sum(commit.time <= time for commit in waiting) if is_code else 0
        brought = waiting[:last][::-1]
        del waiting[:last]
        if time <= start:
            continue  # The log opens with it: it is how the service was before anything changed.
        yield Signal(
            source="change",
            name=commit_named(*brought) if named and brought else one_line(said, 120),
            kind="deploy",
            course="once",
            text=f"logged at {clock(time)}",
            began=time,
            example=one_line(said, 500),
            commits=tuple(commit.sha for commit in brought),
            evidence=evidence,
        )


def _is_called(commit: RecentCommit, name: str) -> bool:
    return (len(name) >= 7 and commit.sha.startswith(name)) or name in commit.tags


def commit_named(commit: RecentCommit, *earlier: RecentCommit) -> str:
    """The subject of the last of several commits would pass for the culprit's."""
    if earlier:
        return f"{commit.sha[:7]} ({len(earlier) + 1} commits)"
    return f'{commit.sha[:7]} "{one_line(commit.subject, 100)}"'


def _said(record: LogRecord) -> str:
    fields = (f"{k}={v}" for k, v in record.fields.items() if v not in record.message)
    return " ".join([record.message, *fields])
