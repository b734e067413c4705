"""How often a cause is right, by the kind of evidence that confirmed it.

`benchmarks/confidence.py` prints these rates from the scores of bugs that nothing was fitted to.
"""

from collections.abc import Mapping

from autodebugger.journal.facts import Basis
from autodebugger.journal.hypothesis_state import Examination, HypothesisState
from autodebugger.journal.log import Journal

RATES: Mapping[Basis, float] = {
    "fixed_patch": 0.87,
    "proposed_patch": 0.5,
    "withheld_patches": 0.5,
    "known_kind": 0.8,
    "experiment": 0.25,
    "recording": 0.5,
    "time": 0.5,
    "observation": 0.5,
}
"""One hit and one miss are added to each count, so a kind that no bug has met stands at 0.5."""
BY_RANK = (0.37, 0.08, 0.05)
"""Of the first suspects' lines, before any experiment."""


def basis_of(test: Examination, journal: Journal) -> Basis | None:
    """What a patch is evidence of is known only once the verifier has judged it."""
    if test.plan.basis == "proposed_patch" and test.ran:
        is_fixed = journal.value(test.ran.result)["outcome"] == "fixed"
        return "fixed_patch" if is_fixed else "proposed_patch"
    return test.plan.basis


def rate_of(test: Examination, journal: Journal) -> float | None:
    basis = basis_of(test, journal)
    return RATES[basis] if basis else test.plan.measured


def strongest(state: HypothesisState, hypothesis: str, journal: Journal) -> Examination | None:
    """The supporting test with the best rate, so that weaker support takes nothing away.

    A failed reproduction undoes the earlier ones. Among equals, a reproduction or the later counts.
    """
    standing: list[Examination] = []
    for test in state.tests.values():
        if test.says(hypothesis) == "supports":
            standing.insert(0, test)
        elif test.says(hypothesis) == "refutes" and test.plan.reproduces:
            standing = [each for each in standing if not each.plan.reproduces]
    rated = [(rate, test) for test in standing if (rate := rate_of(test, journal)) is not None]
    return max(rated, key=lambda each: (each[0], each[1].plan.reproduces))[1] if rated else None
