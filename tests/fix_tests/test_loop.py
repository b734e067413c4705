"""`fix-tests` on real repos, with a real pytest."""

import json
import os
import sys
from pathlib import Path

import pytest

from autodebugger.fix_tests import views
from autodebugger.fix_tests.command import as_service
from autodebugger.fix_tests.loop import fix_tests
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.findings import Findings
from autodebugger.journal.rules.failing import fingerprint, next_cycle
from autodebugger.support.errors import InputError
from tests.support.command import command
from tests.support.repos import git, make_repo, make_session

PYTEST = (sys.executable, "-m", "pytest", "-q")
SHOP = {
    "cart.py": """
        class Cart:
            def __init__(self):
                self.prices = []

            def shipping(self):
                if sum(self.prices) > 50:
                    return 0
                return 5
        """,
    "marks.py": """
        def last(marks):
            return marks[len(marks)]
        """,
    "conftest.py": """
        import pytest
        from cart import Cart

        @pytest.fixture
        def cart():
            return Cart()
        """,
    "test_shop.py": """
        import pytest
        from marks import last

        @pytest.mark.parametrize("price, cost", [(10, 5), (49, 5), (50, 0), (80, 0)])
        def test_shipping(cart, price, cost):
            cart.prices.append(price)
            assert cart.shipping() == cost

        @pytest.mark.parametrize("marks", [[3, 9, 4], [4], [7, 8, 1, 4]])
        def test_last(marks):
            assert 4 == last(marks)
        """,
}


@pytest.fixture(autouse=True)
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def fixed(repo, *argv, model=None):
    with make_session(repo) as session:
        session.run.record(RunStarted(command="fix-tests", repo=str(repo)))
        fix_tests(session, as_service(argv or PYTEST, repo, repo), 3000, model)
    return Findings.of(session.run.journal.events), views.field(session.run.journal.events)


@pytest.mark.slow
def test_two_independent_faults_are_mended_in_one_commit(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--junitxml={tmp_path}/outside-the-repo.xml")
    repo = make_repo(tmp_path / "my shöp", SHOP)
    flags = ("--commit", "--budget", "3000", "--format", "json")
    done = command("fix-tests", *flags, "--", *PYTEST, "-x", cwd=repo)
    result = json.loads(done.stdout)

    assert (done.returncode, result["outcome"]) == (0, "fixed"), done.stderr
    changes = [cycle["change"] for cycle in result["tests"]["cycles"]]
    assert [change for change in changes if change != "same"] == ["first", "subset", "empty"]
    assert len(result["tests"]["mended"]) == 4
    assert {cause["file"] for cause in result["tests"]["causes"]} == {"cart.py", "marks.py"}
    commit = result["fix"]["commit"]
    assert git(repo, "diff", "--name-only", "HEAD", commit).split() == ["cart.py", "marks.py"]
    assert ">= 50" in git(repo, "show", f"{commit}:cart.py")
    assert git(repo, "status", "--porcelain", "--branch") == "## main"
    assert "test_shop.py::test_shipping[50-0]" in Path(result["report"]).read_text()


@pytest.mark.slow
def test_it_mends_what_it_can_and_escalates_the_rest(tmp_path):
    files = {
        "rates.py": """
            def days(weeks):
                return weeks + 7

            def longest(stays):
                return min(stays)
            """,
        "words.py": "def motto():\n    raise NotImplementedError\n",
        "test_all.py": """
            import hashlib
            import rates, words

            def test_motto():
                assert hashlib.md5(words.motto().encode()).hexdigest().startswith("0c1f")

            def test_with_two_faults():
                assert rates.longest([3, 17, 5]) == 17
                assert [rates.days(n) for n in (2, 3, 10)] == [14, 21, 70]
            """,
    }
    found, tests = fixed(make_repo(tmp_path, files))

    changes = " ".join(cycle.change for cycle in tests.cycles)
    assert changes == "first same same subset same same same"
    assert len({cycle.approach for cycle in tests.cycles[-3:]}) == 3
    assert [(each.name, each.error) for each in tests.failing] == [
        ("test_all.py::test_motto", "NotImplementedError")
    ]
    assert "3 approaches" in tests.escalated
    assert found.outcome == "proposed"
    assert "+    return weeks * 7" in found.verdict.diff
    assert "+    return max(stays)" in found.verdict.diff
    assert "still has 1 failure" in found.verdict.reason


def test_a_command_that_passes_has_nothing_to_fix(tmp_path):
    found, tests = fixed(make_repo(tmp_path, {}), "true")
    assert (found.outcome, tests) == ("not_reproduced", None)


def test_a_failure_that_no_copy_shows_is_escalated_unsearched(tmp_path):
    found, tests = fixed(make_repo(tmp_path, {}), "sh", "-c", "test ! -d .git")
    assert found.reproduction.status == "failed"
    assert "No patch could be verified" in tests.escalated
    assert [cycle.change for cycle in tests.cycles] == ["first"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (("no-such-program",), "There is no program 'no-such-program'"),
        ((*PYTEST, "missing.py"), "file or directory not found: missing.py"),
        (PYTEST, "found no tests"),
        (("sh", "-c", "seq -f 'a.py:1: X%g bad' 5001; false"), "5,001 failures"),
    ],
)
def test_a_wrong_command_is_named(tmp_path, argv, said):
    with pytest.raises(InputError, match=said):
        fixed(make_repo(tmp_path, {}), *argv)


def failures(*pairs):
    return [{"name": pair[0], "error": pair[1], "message": os.urandom(2).hex()} for pair in pairs]


@pytest.mark.parametrize(
    ("after", "change"),
    [
        (["bK", "aA"], "same"),
        (["bK"], "subset"),
        (["aA", "bA"], "different"),
        (["aA", "cK"], "different"),
        ([], "empty"),
    ],
)
def test_the_fingerprint_goes_by_names_and_error_types(after, change):
    before = failures("aA", "bK")
    cycle = next_cycle({"before": before, "after": failures(*after)})
    assert cycle["change"] == change
    assert (cycle["fingerprint"] == fingerprint(before)) == (change == "same")
