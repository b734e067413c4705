"""Records grouped by template, with Drain, and which groups are new."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from drain3.drain import Drain  # type: ignore[import-untyped]

from autodebugger.incident.logs.parser import RANKS, Parsed
from autodebugger.incident.logs.records import Level, LogPattern, PatternTrend
from autodebugger.incident.logs.tally import Buckets
from autodebugger.incident.times import utc

MAX_PATTERNS = 2000
"""Past this many, the records that fit none are counted together, by level."""
OTHERS = "(other messages)"

_REASONS = ("error", "err", "exception", "exc", "reason", "error.message", "err.message")
_MAX_OF_A_SHAPE = 120
"""Drain compares a new message with each template of its length, so this bounds the time."""
_MAX_REMEMBERED = 20_000
_SIMILARITY = 0.7
_FEW = 2
_CHANGE = 3.0
"""The factor in rate, and the standard deviations from chance, that count as a change."""
# Drain counts its own wildcard as a difference, so ours is another until the end.
_MASK = "<#>"
_VARIABLE = re.compile(
    r"(?<!\w)(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d\w*+(?:[.:,-]\d\w*+)*+"
    r"|[A-Za-z_]++\d[A-Za-z_]*+\d\w*+|[a-f]++\d[a-f]{4,}\b)"
)

_Kind = tuple[str, str]
"""The route and status of a request, and the exception or the first words of the reason."""


@dataclass(slots=True, eq=False)
class _Group:
    level: Level
    example: Parsed
    request: str = ""
    cluster: Any = None
    count: int = 0
    before: int = 0
    first: float = math.inf
    last: float = -math.inf

    @property
    def template(self) -> str:
        words = self.cluster.get_template().replace(_MASK, "<*>") if self.cluster else OTHERS
        return " | ".join(filter(None, (self.request, words)))


class Miner:
    """`redact` comes before masking, which would leave a secret in a shape that nothing knows."""

    def __init__(self, timeline: Buckets, redact: Callable[[str], str], split: float | None):
        self._timeline, self._redact, self._split = timeline, redact, split
        self._drains: dict[tuple[Level, _Kind, int], Any] = {}
        self._groups: dict[tuple[object, ...], _Group] = {}
        self._seen: dict[tuple[Level, _Kind, str], _Group] = {}

    def add(self, parsed: Parsed) -> None:
        text, kind = _essence(parsed)
        key = (parsed.level, kind, _VARIABLE.sub(_MASK, text))
        if (group := self._seen.get(key)) is None:
            if len(self._seen) >= _MAX_REMEMBERED:
                self._seen.clear()
            group = self._seen[key] = self._group(parsed, text, kind)
        group.count += 1
        if (time := parsed.time) is not None:
            self._timeline.add(group, time)
            if time < group.first:
                group.first, group.example = time, _light(parsed)
            group.last = max(group.last, time)
            group.before += self._split is not None and time < self._split

    def by_count(self) -> list[LogPattern]:
        return [self._pattern(g) for g in sorted(self._groups.values(), key=lambda g: -g.count)]

    def by_change(self) -> tuple[float | None, list[LogPattern]]:
        """The split that was used, and the patterns with their trends, most telling first."""
        timeline = self._timeline
        if timeline.last <= timeline.first:
            return self._split, self.by_count()
        split = self._onset() if self._split is None else self._split
        share = (split - timeline.first) / (timeline.last - timeline.first)
        patterns = []
        for group in self._groups.values():
            before = self._before(group, split) if self._split is None else group.before
            after = sum(timeline.counts(group)) - before
            trend = _trend(before, after, share)
            patterns.append(self._pattern(group, trend=trend, before=before, after=after))
        return split, sorted(patterns, key=_interest)

    def _group(self, parsed: Parsed, text: str, kind: _Kind) -> _Group:
        level, text = parsed.level, _VARIABLE.sub(_MASK, self._redact(text))
        shape = (level, kind, len(text.split()))
        drain = self._drains.get(shape)
        # Chatter must leave room for an error that comes late.
        room = len(self._groups) < MAX_PATTERNS * (1 if is_problem(level) else 0.75)
        if room and not (drain and drain.clusters_counter >= _MAX_OF_A_SHAPE):
            drain = self._drains[shape] = drain or Drain(sim_th=_SIMILARITY, max_children=60)
            cluster = drain.add_log_message(text)[0]
        else:
            cluster = drain and drain.match(text)
        if not cluster:
            return self._groups.setdefault((level,), _Group(level, _light(parsed)))
        group = _Group(level, _light(parsed), self._redact(kind[0]), cluster)
        return self._groups.setdefault((*shape, cluster.cluster_id), group)

    def _pattern(self, group: _Group, **judged: Any) -> LogPattern:
        timed = group.first <= group.last
        return LogPattern(
            template=group.template,
            level=group.level,
            count=group.count,
            first=utc(group.first) if timed else None,
            last=utc(group.last) if timed else None,
            counts=self._timeline.counts(group),
            example=group.example.record(),
            **judged,
        )

    def _before(self, group: _Group, split: float) -> int:
        """To the nearest bucket, since the split was not known while counting."""
        timeline, counts = self._timeline, self._timeline.counts(group)
        if group.first >= split or group.last < split:
            return sum(counts) if group.last < split else 0
        before = sum(counts[: round((split - timeline.start) / timeline.width)])
        return min(max(before, 1), sum(counts) - 1)

    def _onset(self) -> float:
        """When problems appeared or grew most; failing that, the middle."""
        timeline = self._timeline
        span = timeline.last - timeline.first
        problems = [g for g in self._groups.values() if is_problem(g.level) and g.first <= g.last]
        # Were it there all along, it would hardly have kept quiet for that share of the time.
        late = [
            group
            for group in problems
            if group.count > _FEW
            and (quiet := (group.first - timeline.first) / span) > 0.05
            and (1 - quiet) ** group.count < 0.01
        ]
        if late:
            most = max(group.count for group in late)
            return min(group.first for group in late if group.count * 5 >= most)
        counts = [sum(bucket) for bucket in zip(*map(timeline.counts, problems), strict=True)]
        rises = [
            (_surprise(sum(counts[:n]), sum(counts[n:]), n / len(counts)), n)
            for n in range(1, len(counts))
        ]
        surprise, bucket = max(rises, default=(0.0, 0))
        if surprise > _CHANGE:
            return timeline.start + bucket * timeline.width
        return timeline.first + span / 2


def is_problem(level: Level) -> bool:
    return RANKS[level] >= RANKS["warning"]


def _essence(parsed: Parsed) -> tuple[str, _Kind]:
    """The text to find a template for, and what records must share exactly to be grouped."""
    text, kind = parsed.message[:400].partition("\n")[0], ""
    if parsed.traceback:
        exception = parsed.exception[:400]
        joined = text if exception.startswith(text) else f"{text} | {exception}"
        return joined, ("", exception.partition(":")[0])
    if (request := parsed.request) and request.status:
        kind = f"{request.route} {request.status}"
        text = text if is_problem(parsed.level) and request.path not in text else ""
    # A new reason must not hide in an old message such as "request failed".
    reason = next((str(parsed.fields[key])[:200] for key in _REASONS if parsed.fields.get(key)), "")
    if reason:
        text = text if reason in text else " | ".join(filter(None, (text, reason)))
    return text, (kind, " ".join(_VARIABLE.sub("", reason).split()[:2]) if reason else "")


def _light(parsed: Parsed) -> Parsed:
    """Thousands of examples are held, so none may be large."""
    fields = {name: str(value)[:200] for name, value in list(parsed.fields.items())[:40]}
    return replace(parsed, fields=fields, snapshot=None)


def _surprise(before: int, after: int, share: float) -> float:
    """By how many standard deviations `after` is more than an even rate would give."""
    total = before + after
    return (after - total * (1 - share)) / math.sqrt(total * share * (1 - share) or 1)


def _trend(before: int, after: int, share: float) -> PatternTrend:
    """`share` is the part of the time that lies before the split."""
    if before + after <= _FEW:
        return "rare" if before + after else "steady"
    if not 0 < share < 1:
        return "steady"
    surprise = _surprise(before, after, share)
    if before == 0 and surprise > 1:
        return "new"
    if surprise > _CHANGE and after / (1 - share) >= _CHANGE * before / share:
        return "rising"
    if surprise < -_CHANGE and before / share >= _CHANGE * after / (1 - share):
        return "falling" if after else "gone"
    return "steady"


def _interest(pattern: LogPattern) -> tuple[int, int]:
    problem = is_problem(pattern.level)
    if pattern.trend in ("new", "rising"):
        return (0 if problem else 2), -pattern.count
    if pattern.trend == "steady":
        return (4 if problem else 6), -pattern.count
    return (1 if problem else 3 if pattern.trend == "rare" else 5), -pattern.count
