"""Three whole runs with no model on one real service: a fault, a like one, and a look-alike."""

import pytest

from autodebugger.investigation.memory.leftovers import take_inventory
from autodebugger.investigation.memory.lessons import lesson_of
from autodebugger.journal.findings import Findings
from autodebugger.journal.hypothesis_state import HypothesisState
from tests.support import couriers
from tests.support.graphs import assert_valid
from tests.support.repos import make_repo
from tests.support.servers import serve
from tests.support.verdicts import without_regression_tests

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("couriers"), couriers.FILES)
    with (
        serve(repo, couriers.SERVER) as live,
        without_regression_tests(),
        pytest.MonkeyPatch.context() as patch,
    ):
        # So that the counts of trials do not depend on how fast the machine is.
        patch.setattr("autodebugger.repair.search.MORE_SECONDS", 1000)
        problems = (couriers.PARCEL, couriers.PALLET, couriers.EXPRESS)
        return [couriers.debugged(repo, live.url, problem) for problem in problems]


def recalled(session):
    return [
        h
        for h in HypothesisState.of(session.run.journal.events).hypotheses.values()
        if h.origin == "memory"
    ]


def test_a_like_fault_is_recalled_tested_first_and_found_in_fewer_trials(runs):
    first, second, _ = runs
    (memory,) = recalled(second)
    assert not recalled(first)
    assert first.run.id in memory.statement
    assert (memory.place, memory.state) == ("rates.py:8", "confirmed")
    assert memory.log[0].probability <= 0.5
    assert (
        HypothesisState.of(second.run.journal.events).tests["T1"].plan.predictions[0].hypothesis
        == memory.id
    )
    assert "if kilos >= 500:" in Findings.of(second.run.journal.events).verdict.diff
    assert lesson_of(second.run.journal.events).trials < lesson_of(first.run.journal.events).trials
    assert_valid(second.run.journal.events)


def test_a_misleading_memory_is_rejected_and_the_true_cause_found(runs):
    (memory,) = recalled(runs[2])
    assert (memory.place, memory.state) == ("rates.py:2", "rejected")
    assert "min(total, 1500)" in Findings.of(runs[2].run.journal.events).verdict.diff
    assert f"{memory.id} is rejected" in (runs[2].run.folder / "findings.md").read_text()


def test_reset_knows_every_file_that_a_real_run_leaves(runs, monkeypatch):
    monkeypatch.setattr("autodebugger.investigation.memory.leftovers.is_attended", lambda *_: False)
    workspace = runs[0].run.workspace
    known = {
        p for paths in take_inventory(workspace, runs[0].run.settings).files.values() for p in paths
    }
    folders = (workspace.results, workspace.snapshots, workspace.memory / "notes")
    assert {path for folder in folders for path in folder.rglob("*") if path.is_file()} <= known
