"""Which plausible patches are offered, and which are guesses."""

import json
from dataclasses import replace

import pytest

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.localize.baseline import MutationBaseline
from autodebugger.localize.statements import Place
from autodebugger.problem.exchange import Expectation, Passing, Request, Response, Scenario
from autodebugger.repair.guesses import guess_among, guess_among_uncompared
from autodebugger.repair.plausible import PlausiblePatch
from autodebugger.repair.removal import only_removes
from autodebugger.repair.search import PassingEdit
from autodebugger.repair.templates import Candidate

OTHER = Request("GET", "/price/2")
BASELINE = MutationBaseline([OTHER], [Response(200, "1")])
USUAL, UNUSUAL = 0.9, 0.4


def edit(weight):
    return PassingEdit(Candidate(Place("app.py", 1), (), weight, "any", "any"), weight)


def patch(weight, answer="2", **conduct):
    sound = PlausiblePatch(edit(weight), [Response(200, answer)], 0.0, 1.0, False, 0.0, False)
    return replace(sound, **conduct)


def guess(*ranked, got=(200, "5"), wanted=7, passing=True):
    expect = Expectation(200) if wanted is None else Expectation(200, json.dumps(wanted))
    scenario = Scenario(Request("GET", "/price/1"), expect, passing=(Passing(OTHER),) * passing)
    return guess_among(ranked, BASELINE, scenario, Response(*got))


def test_rivals_that_disagree_are_shown_with_the_request_that_would_decide():
    found = guess(patch(USUAL), patch(0.85, "2"), patch(0.8, "3"))
    assert (found.kind, found.dispute.request) == ("disputed", OTHER)
    assert [each.promise for each in found.edits] == [USUAL, 0.8]
    assert [answer.text for answer in found.dispute.answers] == ["2", "3"]


def test_a_rival_that_agrees_or_is_outdone_withholds_nothing():
    assert guess(patch(USUAL), patch(USUAL)) is None
    assert guess(patch(USUAL), patch(0.55, "3")) is None
    assert guess(patch(USUAL), patch(USUAL, "3", changed=1.0)) is None


def test_with_no_passing_request_a_weaker_rival_is_enough_against_a_late_suspect():
    late = replace(patch(USUAL), edit=replace(edit(USUAL), promise=0.6))
    assert guess(patch(USUAL), patch(0.6, "3"), passing=False) is None
    assert guess(late, patch(0.4, "3")) is None
    assert guess(late, patch(0.4, "3"), passing=False).kind == "disputed"


def test_at_a_late_suspect_one_answer_is_enough_only_for_the_commonest_slips():
    slip, late = (replace(patch(w), edit=replace(edit(w), promise=w / 2)) for w in (USUAL, 0.7))
    assert guess(slip, passing=False) is None
    assert "--passing" in guess(late, passing=False).reason
    assert guess(late) is None
    assert guess(replace(late, of_crash=True), passing=False) is None


def test_an_edit_of_another_kind_that_agrees_breaks_a_tie():
    agreeing = patch(USUAL)
    candidate = replace(agreeing.edit.candidate, family="other")
    agreeing = replace(agreeing, edit=PassingEdit(candidate, USUAL))
    assert guess(patch(USUAL), agreeing, patch(0.85, "3")) is None


@pytest.mark.parametrize(
    "problem",
    [
        {"got": (403, "null")},
        {"got": (200, "false"), "wanted": True},
        {"got": (200, '"x"'), "wanted": ""},
        {"passing": False},
    ],
)
def test_an_unusual_edit_is_a_guess_where_chance_could_give_the_answer(problem):
    assert guess(patch(UNUSUAL)) is None
    assert guess(patch(USUAL), **problem) is None
    assert guess(patch(UNUSUAL), **problem).kind == "unsupported"


def test_an_unusual_edit_for_a_crash_must_mend_the_like_and_change_nothing_else():
    mending = patch(UNUSUAL, of_crash=True, alike=4, at_crash=True)
    assert guess(mending) is None
    assert guess(replace(mending, at_crash=False, mended=0.8)) is None
    elsewhere = {"at_crash": False, "alike": 1}, {"at_crash": False, "disturbed": 0.1}
    for flaw in ({"alike": 0}, {"mended": 0.5}, {"changed": 0.1}, *elsewhere):
        assert guess(replace(mending, **flaw)).kind == "unsupported"
    assert guess(mending, wanted=None).kind == "unsupported"


def test_an_edit_of_many_forms_needs_more_than_a_hard_answer_or_most_crashes():
    def guard(weight, **conduct):
        candidate = replace(edit(weight).candidate, family="guarded")
        return replace(patch(weight, **conduct), edit=PassingEdit(candidate, weight))

    assert guess(guard(USUAL)) is None
    assert guess(guard(UNUSUAL)).kind == "unsupported"
    assert guess(guard(USUAL, of_crash=True, alike=9)) is None
    assert "still crash alike" in guess(guard(USUAL, of_crash=True, alike=9, mended=0.9)).reason


def test_with_no_time_to_compare_only_a_usual_edit_that_stands_out_is_offered():
    assert guess_among_uncompared([edit(USUAL), edit(0.6)]) is None
    assert guess_among_uncompared([edit(USUAL), edit(0.85)])
    assert guess_among_uncompared([edit(UNUSUAL)])


@pytest.mark.parametrize(
    ("before", "after", "removes"),
    [
        ("check(user)\nsave()\n", "save()\n", True),
        ("if late:\n    abort(403)\n", "if late:\n    pass\n", True),
        ("page(body, title=name)", "page(body)", True),
        ("rows.filter(day__lt=end).all()", "rows.all()", True),
        ('fields = ["id", "price"]', 'fields = ["id"]', True),
        ("if owner and open:", "if open:", True),
        ("range(n - 1)", "range(n)", False),
        ("if not open:", "if open:", False),
        ('match(r"a b c")', 'match(r"a c")', False),
        ("check()\nsave()\n", "save()\ncheck()\n", False),
        ("page(title=name)", "page(title=label)", False),
    ],
)
def test_a_patch_that_only_takes_code_away_is_told_from_one_that_changes_it(before, after, removes):
    change = FileChange("app.py", before.encode(), after.encode())
    assert only_removes(Patch((change,))) is removes
