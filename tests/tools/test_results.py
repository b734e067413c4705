import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.tools.results import NARROWEST, as_text, bounded

TEXTS = st.builds(str.__mul__, st.text(max_size=4), st.integers(0, 600))
DATA = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(TEXTS, inner, max_size=5),
    max_leaves=20,
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(DATA, st.integers(NARROWEST, 3000))
def test_a_result_is_whole_or_else_fits_and_gives_its_handle(data, width):
    shown = bounded(data, "e7", width)

    assert len(shown) <= width
    assert shown == as_text(data) or json.loads(shown)["handle"] == "e7"


def test_a_summary_keeps_the_small_fields_that_follow_a_large_one():
    result = {"body": "x" * 100_000, "rows": list(range(5000)), "outcome": "rejected"}

    summary = json.loads(bounded(result, "e7", 2000))["summary"]
    assert summary["outcome"] == "rejected"
    assert summary["rows"][-1].endswith("items)")
