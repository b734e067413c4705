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


def raising_call(lab: TrialPool, study: Localization) -> Place | None:
    """The statement whose call into a dependency crashes the request."""
    symptom = study.symptom
    # An `abort(403)` raises on purpose, and to avoid it is the fix.
    crashed = symptom.dependency and lab.answer.crashed
    return study.flow.place(symptom.traceback[0]) if crashed else None


def without_bypasses(
    lab: TrialPool, study: Localization, survivors: Sequence[PassingEdit], survey: Survey
) -> list[PassingEdit]:
    """Unless some request gets through the raising call, a patch has to get the repro through."""
    place = raising_call(lab, study)
    statement = study.code.statement(place) if place else None
    if statement is None or not survivors:
        return list(survivors)
    source = study.code.module(statement.place.file).source
    span = source.offset(statement.place.line), source.offset(statement.last_line + 1)
    works = survey.sorted_by_symptom(lab, study)[0][:_WORKING]
    if lab.cold:  # No call can be watched there, so any request that works has to do.
        return list(survivors) if works or lab.scenario.passing else []

    def watched(requests: Sequence[Request], edits: Sequence[Edit]) -> Trial:
        exits = source.path, *_lines_after(edits, source, *span)
        seconds = 2 + 30 * lab.seconds * len(requests)
        return Trial(requests, [*map(runnable, edits)], seconds, exits=exits)

    unpatched = lab.run(watched((*lab.scenario.requests, *works), ())).exits
    raising = [call for call, returned in unpatched.items() if not returned]
    if unpatched and not raising:
        return list(survivors)
    outcomes = lab.run_all(watched(lab.failing, each.candidate.edits) for each in survivors)
    return [
        survivor
        for survivor, outcome in zip(survivors, outcomes, strict=True)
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
