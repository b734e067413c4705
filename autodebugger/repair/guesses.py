"""Whether the best plausible patch is likely right, or a guess that is not to be offered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from autodebugger.localize.baseline import MutationBaseline
from autodebugger.problem.differences import MISSING, differences
from autodebugger.problem.exchange import Response, Scenario
from autodebugger.repair.plausible import DecidingRequest, PlausiblePatch, dispute
from autodebugger.repair.search import PassingEdit
from autodebugger.repair.templates import USUAL
from autodebugger.support.controls import Control

_TIE = 0.8
"""Merits are rough, so nothing favours a patch over a rival with this share of its merit."""
_TIE_WITH_THE_UNUSUAL = 0.5
"""An unusual edit has little in its favour, so a far weaker rival is enough."""
_TIE_ON_ONE_ANSWER = 0.6
"""For a patch whose place little pointed to, where no passing request says what must stay."""
_COMMONEST = 0.8
"""The weight of slips such as `>` for `>=`. A line allows few of these, so few fit by chance."""
_FEW = 0.1
_MOST = 0.75
"""Of the requests that crash alike, a few may have another fault behind this one."""
_MANY_FORMS = frozenset({"guarded", "pattern", "missing_statement"})
"""These families write so many edits at one place that one may fit any answer, or most crashes."""


@dataclass(frozen=True)
class Guess:
    kind: Literal["disputed", "switches_off", "unsupported"]
    reason: str
    edits: Sequence[PassingEdit]
    dispute: DecidingRequest | None = None
    """With one answer for each of `edits`."""


def switching_off(edits: Sequence[PassingEdit]) -> Guess:
    why = "The only edits that pass switch code off, which ends a symptom whatever its cause."
    return Guess("switches_off", why, edits)


def guess_among(
    ranked: Sequence[PlausiblePatch], baseline: MutationBaseline, scenario: Scenario, got: Response
) -> Guess | None:
    """Why the first is not to be offered. None of them switches code off.

    `got` is the unpatched answer to the failing request.
    """
    best, answer_given = ranked[0], scenario.expect.names_the_answer
    is_usual = best.edit.candidate.weight > USUAL and not best.is_lucky
    may_be_fitted = best.edit.candidate.family in _MANY_FORMS
    if best.of_crash:
        # To mend the other requests that crash alike, and change no more, is evidence of its own.
        generalises = best.alike > 0 and best.mended >= _MOST and not best.changed
        # Away from the traceback, one other request may be mended by the same chance.
        is_in_place = best.at_crash or (best.alike > 1 and best.disturbed < _FEW)
        is_backed = answer_given and generalises and is_in_place
    else:
        is_aimed = not (best.is_lucky or may_be_fitted) and _is_hard_to_hit(got, scenario)
        is_backed = bool(scenario.passing) and is_aimed
    share = _TIE if is_usual or (is_backed and best.of_crash) else _TIE_WITH_THE_UNUSUAL
    rests_on_one_answer = best.is_far_down and not (best.of_crash or scenario.passing)
    if is_usual and rests_on_one_answer:
        share = _TIE_ON_ONE_ANSWER
    least = share * _support(best, ranked)
    rivals = [each for each in ranked if _support(each, ranked) >= least]
    if disputed := dispute(rivals, baseline, share):
        why = "Several patches pass, they disagree on a request, and nothing favours one."
        edits = [each.edit for each in disputed.patches]
        return Guess("disputed" if is_usual else "unsupported", why, edits, disputed)
    if best.of_crash and not best.mended:
        why = "The edit ends this crash, but none of the similar requests that crash alike."
    elif best.of_crash and best.mended < 1 and may_be_fitted:
        why = "The edit ends this crash, but similar requests still crash alike."
    elif best.of_crash and best.changed and not answer_given:
        why = "The edit ends the crash, but it also changes requests that worked."
    elif not (is_usual or is_backed):
        why = "The edit is an unusual one, and it may give this one answer by chance."
    elif rests_on_one_answer and best.edit.candidate.weight < _COMMONEST:
        why = (
            "Little points to this line, so the edit may give this one answer by chance; "
            f"{Control.PASSING} gives another request to judge it by."
        )
    else:
        return None
    return Guess("unsupported", why, [best.edit])


def _support(patch: PlausiblePatch, ranked: Sequence[PlausiblePatch]) -> float:
    """Edits of different kinds that give the same answers throughout speak for each other."""
    merits: dict[str, float] = {}
    for other in ranked:
        if all(map(Response.same_as, patch.answers, other.answers)):
            merits.setdefault(other.edit.candidate.family, other.merit)
    return sum(sorted(merits.values())[-2:])


def _is_hard_to_hit(got: Response, scenario: Scenario) -> bool:
    """Many edits flip a status or a truth, or empty a value. Few compute a given text or number."""
    if not scenario.expect.names_the_answer or scenario.expect.status not in (None, got.status):
        return False
    wanted = (difference.wanted for difference in differences(got, scenario.expect))
    return any(value and value is not True and value is not MISSING for value in wanted)


def guess_among_uncompared(edits: Sequence[PassingEdit]) -> Guess | None:
    """With no other request tried, only a usual edit that stands out is likely right."""
    close = [each for each in edits if each.promise >= _TIE * edits[0].promise]
    if edits[0].candidate.weight > USUAL and not close[1:]:
        return None
    why = (
        f"The budget ran out before the edits that pass were compared; {Control.BUDGET} gives more."
    )
    return Guess("unsupported", why, close)
