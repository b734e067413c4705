"""Patches that pass only by going round a dependency that always raises.

Nothing tells such a patch from a fix, and the call that it avoids may be a check of access.
"""

from collections.abc import Sequence

from autodebugger.codebase.text import Edit, SourceFile
from autodebugger.localize.baseline import Survey
from autodebugger.localize.experiments import runnable
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Place
from autodebugger.problem.exchange import Request
from autodebugger.repair.search import PassingEdit
from autodebugger.replica.trial_pool import TrialPool
from autodebugger.replica.trials import Trial

_WORKING = 18


def raising_call(pool: TrialPool, localization: Localization) -> Place | None:
    """The statement whose call into a dependency crashes the request."""
    symptom = localization.symptom
    # An `abort(403)` raises on purpose, and to avoid it is the fix.
    crashed = symptom.dependency and pool.answer.crashed
    return localization.flow.place(symptom.traceback[0]) if crashed else None


def without_bypasses(
    pool: TrialPool, localization: Localization, passing: Sequence[PassingEdit], survey: Survey
) -> list[PassingEdit]:
    """Unless some request gets through the raising call, a patch has to get the repro through."""
    place = raising_call(pool, localization)
    statement = localization.code.statement(place) if place else None
    if statement is None or not passing:
        return list(passing)
    source = localization.code.module(statement.place.file).source
    span = source.offset(statement.place.line), source.offset(statement.last_line + 1)
    works = survey.sorted_by_symptom(pool, localization)[0][:_WORKING]
    if pool.cold:  # No call can be watched there, so any request that works has to do.
        return list(passing) if works or pool.scenario.passing else []

    def watched(requests: Sequence[Request], edits: Sequence[Edit]) -> Trial:
        exits = source.path, *_lines_after(edits, source, *span)
        seconds = 2 + 30 * pool.seconds * len(requests)
        return Trial(requests, [*map(runnable, edits)], seconds, exits=exits)

    unpatched = pool.run(watched((*pool.scenario.requests, *works), ())).exits
    raising = [call for call, returned in unpatched.items() if not returned]
    if unpatched and not raising:
        return list(passing)
    outcomes = pool.run_all(watched(pool.failing, each.candidate.edits) for each in passing)
    return [
        each
        for each, outcome in zip(passing, outcomes, strict=True)
        if any(map(outcome.exits.get, raising))
    ]


def _lines_after(
    edits: Sequence[Edit], source: SourceFile, start: int, end: int
) -> tuple[int, int]:
    """The first and last line of a stretch of text after edits, with those that touch it."""
    own = [edit for edit in edits if edit.path == source.path]
    touching = [edit for edit in own if edit.start < end and edit.end >= start]
    start = min([start, *(edit.start for edit in touching)])
    end = max([end, *(edit.end for edit in touching)])

    def added(some: Sequence[Edit]) -> int:
        return sum(e.new.count("\n") - source.text[e.start : e.end].count("\n") for e in some)

    earlier = added([edit for edit in own if edit.end < start])
    return source.line_at(start) + earlier, source.line_at(end - 1) + earlier + added(touching)
