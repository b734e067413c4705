"""Failures are read from what real programs print and write."""

import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.fix_tests.command import as_service, run_in_place
from autodebugger.replica.test_reports import read_run
from tests.support.repos import make_repo

RUFF = str(Path(sys.executable).with_name("ruff"))
FILES = {
    "my app.py": "import os\nprint(size)\n",
    "test_it.py": """
        import unittest

        class Cases(unittest.TestCase):
            def test_wrong(self):
                self.assertEqual([1, 2], [1, 3])

            def test_crash(self):
                {}["key"]

            def test_right(self):
                pass
        """,
}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("repo"), FILES)


@pytest.fixture
def ran(repo, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *argv: run_in_place(as_service(argv, repo, repo), 300)


def errors(run):
    return {name: case.error for name, case in run.failing.items()}


@pytest.mark.parametrize("style", ["full", "concise"])
def test_a_linters_findings_are_named_without_their_lines(ran, style):
    run = ran(RUFF, "check", "--no-cache", "--select=F", f"--output-format={style}", "my app.py")
    assert errors(run) == {
        "my app.py: F401 `os` imported but unused": "F401",
        "my app.py: F821 Undefined name `size`": "F821",
    }


def test_junit_on_standard_output(ran):
    run = ran(RUFF, "check", "--no-cache", "--select=F", "--output-format=junit", "my app.py")
    assert [case.message for case in run.failing.values()] == [
        "`os` imported but unused",
        "Undefined name `size`",
    ]
    assert all(case.is_finding for case in run.cases.values())


def test_a_junit_file_that_the_command_writes(ran):
    """With the variable unset, as tox leaves it, our plugin is not there to tell."""
    run = ran("env", "-u", "PYTEST_PLUGINS", sys.executable, "-m", "pytest", "--junitxml=out/r.xml")
    assert errors(run) == {
        "test_it.Cases::test_crash": "KeyError",
        "test_it.Cases::test_wrong": "AssertionError",
    }
    assert [*run.passed] == ["test_it.Cases::test_right"]


def test_unittest(ran):
    named = errors(ran(sys.executable, "-m", "unittest"))
    assert {name.split()[0]: error for name, error in named.items()} == {
        "test_crash": "KeyError",
        "test_wrong": "AssertionError",
    }


@pytest.mark.slow
def test_pytest_under_a_shell_gives_the_compared_values(ran):
    run = ran("sh", "-c", f"'{sys.executable}' -m pytest -x")
    assert run.cases["test_it.py::Cases::test_wrong"].operands == ([1, 2], [1, 3])
    assert run.cases["test_it.py::Cases::test_crash"].frames == (("test_it.py", 8, "test_crash"),)
    assert run.sessions[0].arguments == ("-m", "pytest", "-x")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            'a.py:3: error: Name "x" is not defined  [name-defined]\na.py:3: note: See the docs\n',
            {'a.py: error: Name "x" is not defined  [name-defined]': "name-defined"},
        ),
        (
            "\x1b[1m./a.py\x1b[0m:1:80: E501 too long\r\n./a.py:9:80: E501 too long\r\n",
            {"a.py: E501 too long": "E501", "a.py: E501 too long (2)": "E501"},
        ),
        ("<testsuite name='cut off'><testcase/>", {"the command": "exit status 2"}),
    ],
)
def test_other_output(output, expected):
    assert errors(read_run(2, output, "", [])) == expected
    assert not read_run(0, output, "", []).failing


def test_a_test_that_never_ends_is_the_one_that_fails():
    notes = '{"kind": "start", "name": "t.py::test_loop", "file": "t.py"}\n{"kind": "te\n'
    assert errors(read_run(None, "", notes, [])) == {"t.py::test_loop": "Timeout"}


@pytest.mark.slow
def test_tests_that_xdist_leaves_out_are_known_to_be(ran):
    run = ran(sys.executable, "-m", "pytest", "-p", "xdist", "-n1", "-k", "crash")
    assert errors(run) == {"test_it.py::Cases::test_crash": "KeyError"}
    assert run.deselected


REPORT = """<?xml version="1.0" encoding="{encoding}"?>
<!-- Written by a runner -->
<testsuites>
  <testcase classname="top" name="right"/>
  <testsuite name="café"><testsuite name="añejo">
    <testcase name="wrong"><failure>\x1b[31mKeyError\x1b[0m: &#27;'é'\x00</failure></testcase>
    <testcase name="later"><skipped/></testcase>
  </testsuite></testsuite>
</testsuites>
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_junit_report_reads_the_same_however_it_was_written(encoding, newline):
    data = REPORT.format(encoding=encoding).replace("\n", newline).encode(encoding)
    cases = read_run(1, "", "", [data]).cases.values()
    assert [(case.name, case.outcome, case.message) for case in cases] == [
        ("top::right", "passed", ""),
        ("añejo::wrong", "failed", "KeyError: 'é'"),
        ("añejo::later", "skipped", ""),
    ]


def test_printed_reports_are_found_among_other_lines():
    suite = '<testsuite name="{}"><testcase name="t"><error type="E"/></testcase></testsuite>'
    output = f"Running\n{suite.format('a')}\nand\n{suite.format('b')}\nWrote <br/> & left\n"
    assert errors(read_run(1, output, "", [])) == {"a::t": "E", "b::t": "E"}


PIECES = [
    *("\n", "\r\n", " ", ":", "1", "a.py", "::", " - ", "-->", "\x1b[1m", "\x1b]8;", "\ud800"),
    *("=" * 70 + "\n", "-" * 70 + "\n", "FAIL: t\n", "FAILED ", "KeyError", "Would reformat "),
    *("<testsuite>", "</testsuite>", "<testcase>", "</testcase>", "<failure/>", "&#0;", "&x;"),
]


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.binary())
def test_whatever_a_failed_command_leaves_it_has_a_failure(output, data):
    assert read_run(1, output, "", [data, output.encode(errors="replace")]).failing
