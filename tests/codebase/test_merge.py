import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.codebase.merge import carry_over


def lines(letters):
    return "".join(f"{letter}\n" for letter in letters).encode()


@pytest.mark.parametrize(
    ("before", "after", "onto", "result"),
    [
        ("aXbc", "aXBc", "abc", "aBc"),
        ("aXb", "aXNb", "ab", "aNb"),
        ("abX", "NabX", "ab", "Nab"),
        ("Xab", "XabN", "ab", "abN"),
        ("abcX", "acX", "abc", "ac"),
        ("aXc", "aYc", "abc", None),
        ("aXYb", "aXNYb", "ab", None),
        ("ac", "aNc", "abc", None),
        ("acd", "Nd", "abcd", None),
    ],
)
def test_a_change_carries_over_unless_it_needs_lines_that_differ(before, after, onto, result):
    assert carry_over(lines(before), lines(after), lines(onto)) == (result and lines(result))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["same", "fixed", "dropped", "mine", "my edit"]), max_size=30))
def test_the_result_has_all_of_the_fix_and_none_of_the_users_lines(kinds):
    # What each kind of line is in: the working file, the fixed one, the committed one, the result.
    versions = {
        "same": "ssss",
        "fixed": "sfsf",
        "dropped": "s-s-",
        "mine": "mm--",
        "my edit": "mmss",
    }
    before, after, onto, result = (
        lines(f"{mark}{n}" for n, kind in enumerate(kinds) if (mark := versions[kind][at]) != "-")
        for at in range(4)
    )
    assert carry_over(before, after, onto) == result


@pytest.mark.parametrize(
    ("before", "after", "onto", "result"),
    [
        (b"a\nb\n", b"a\nb\nN\n", b"a\nb", b"a\nb\nN"),
        (b"a\nb\n", b"a\nB\n", b"a\r\nb", b"a\r\nB"),
        (b"X\na\nb", b"X\na\nB", b"a\nb\n", b"a\nB\n"),
    ],
)
def test_a_missing_last_line_ending_is_no_conflict_and_joins_no_lines(before, after, onto, result):
    assert carry_over(before, after, onto) == result
