import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.investigation.protocol import beliefs, gates
from autodebugger.investigation.protocol.calibration import calibrate, summed_up
from autodebugger.investigation.protocol.checks import holds, validate
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.facts.protocol import DENIALS, Check, Prediction, Repeat
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.registry import Tool
from tests.support.findings import journalled_session
from tests.support.repos import make_repo, make_session

OUTPUT = {
    "rows": [{"n": "12", "ok": "True"}, {"n": 3, "ok": False, "deep": {"name": "café"}}],
    "none": [],
}


@pytest.mark.parametrize(
    ("path", "op", "value", "expected", "where"),
    [
        ("rows.*.n", "equals", 12, True, "rows.0.n"),
        ("rows[1].n", "equals", "3.0", True, "rows.1.n"),
        ("rows.*.n", "differs", 3, False, "rows.1.n"),
        ("rows.*.n", "below", 4, True, "rows.1.n"),
        ("rows.*.n", "at_most", 12, True, "rows.0.n"),
        ("rows.0.ok", "equals", True, True, "rows.0.ok"),
        ("rows.1.ok", "equals", 0, False, "rows.1.ok"),
        ("**.name", "contains", "fé", True, "rows.1.deep.name"),
        ("**.name", "at_most", 1, False, None),
        ("rows.1", "contains", '"n":3', True, "rows.1"),
        ("none", "missing", None, True, "none"),
        ("rows.*.typo", "differs", 1, False, None),
    ],
)
def test_a_check_names_the_value_that_decides_it(path, op, value, expected, where):
    result, seen = holds(Check(path=path, op=op, value=value), OUTPUT)
    assert (result, seen and ".".join(seen[0])) == (expected, where)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1.", max_size=3)
DATA = st.recursive(SCALARS, lambda d: st.lists(d) | st.dictionaries(st.sampled_from("ab"), d))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(DATA, st.lists(st.sampled_from(["a", "0", "*", "**"]), max_size=2), SCALARS)
def test_a_check_and_its_opposite_never_both_hold(data, steps, value):
    for op in DENIALS:
        check = Check(path=".".join(steps), op=op, value=value)
        assert not (holds(check, data)[0] and holds(check.opposite(), data)[0])


@pytest.mark.parametrize(
    ("path", "op", "value", "reason"),
    [
        ("a", "above", "x", "no number"),
        ("a", "lacks", "", "nothing"),
        ("**.**.**", "exists", 1, "2"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(path, op, value, reason):
    with pytest.raises(InputError, match=reason):
        validate(Prediction.that("H1", Check(path=path, op=op, value=value)))


def test_hypotheses_are_tested_recalled_first_then_by_probability_for_the_cost(tmp_path):
    with journalled_session(tmp_path) as session:
        beliefs.propose(session, "Likely but dear", 0.5, cost=5)
        beliefs.propose(session, "Cheap", 0.2)
        beliefs.propose(session, "Remembered", 0.05, origin="memory")
        assert [held.id for held in beliefs.hypothesis_state(session.run).live] == [
            "H3",
            "H2",
            "H1",
        ]


def test_a_remediation_is_a_fix_and_waits_for_the_reproduction(tmp_path):
    def restart(session, dry_run: bool = True) -> Check:
        return Check(path="done", op="exists")

    tool = Tool(restart, "Remediation", False)
    with journalled_session(tmp_path) as session:
        beliefs.propose(session, "The pool is exhausted.", 0.4)
        dispatch(session, tool, {})
        with pytest.raises(RefusedError, match="No fix comes before"):
            dispatch(session, tool, {"dry_run": "false"})
        gates.skip_reproduction(session.run, "The load cannot be copied.")
        assert dispatch(session, tool, {"dry_run": False}).value.path == "done"


def test_repeats_with_no_cause_agree_with_none():
    found = [("a.py:1", 0.8), ("a.py:1", 0.8), ("", 0), ("", 0), ("", 0), ("b.py:2", 0.8)]
    done = summed_up([Repeat(seed=1, outcome="", cause=c, confidence=p) for c, p in found])
    assert (done.cause, done.agreement, done.mean, done.spread) == ("a.py:1", 0.333, 0.4, 0.4)


def test_a_calibration_keeps_a_share_of_the_budget_for_the_result(tmp_path):
    diagnosed = []
    with make_session(make_repo(tmp_path, {"app.py": ""})) as session:
        session.run.record(RunStarted(command="debug", repo=str(tmp_path)))
        calibrate(session, 5, diagnosed.append, budget=1e-6)
        assert "enough for 1 of 5 repeats" in str(session.run.journal.events)
    assert [each is session for each in diagnosed] == [False, True]
