import json
import py_compile
import subprocess
import sys

import pytest

from autodebugger.codebase.symbols import Symbols
from autodebugger.codebase.text_search import matching_lines
from autodebugger.codebase.usages import UsageSearch
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import call
from autodebugger.tools.usages import find_usages, search_text
from tests.support.repos import make_repo, make_session, write_files
from tests.support.sample_code import SAMPLE_CODE


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with make_session(make_repo(tmp_path_factory.mktemp("shop"), SAMPLE_CODE)) as session:
        yield session


def usages(session, name, **arguments):
    answer = call(session, find_usages, name=name, **arguments).value
    return sorted(f"{u.file.rpartition('/')[2]}:{u.line} {u.found_by}" for u in answer.usages)


def test_usages_follow_imports_and_aliases_and_skip_namesakes(session):
    assert usages(session, "total") == [
        "__init__.py:1 jedi",
        "cart.py:12 jedi",
        "cart.py:2 jedi",
        "cart.py:24 jedi",
        "legacy.py:2 jedi",
        "legacy.py:5 jedi",
        "report.py:1 jedi",
        "report.py:18 jedi",
    ]


@pytest.mark.slow
def test_a_method_is_told_from_its_namesake_and_guesses_are_marked(session):
    expected = ["report.py:12 jedi", "report.py:14 text", "report.py:15 text"]
    assert usages(session, "Cart.checkout") == expected


def test_a_name_with_two_meanings_says_which_each_usage_has(session):
    found = call(session, find_usages, name="checkout").value.usages
    assert [(u.line, u.within, u.refers_to) for u in found[:2]] == [
        (12, "shop.report.run", "shop.cart.Cart.checkout"),
        (13, "shop.report.run", "shop.report.Report.checkout"),
    ]


def test_overriding_links_a_method_to_its_base(session):
    assert usages(session, "Cart.size") == ["cart.py:12 jedi", "cart.py:23 jedi"]
    assert usages(session, "GiftCart.size") == ["cart.py:12 text"]


def test_attributes_globals_and_modules_have_usages(session):
    assert usages(session, "Cart.items") == [f"cart.py:{line} jedi" for line in (12, 15, 18, 19)]
    assert usages(session, "RATES") == ["prices.py:13 jedi"]
    assert usages(session, "shop.cart") == ["report.py:2 jedi"]


def test_one_file_is_searched_under_an_alias_made_in_another(session):
    assert usages(session, "total", path="report.py") == ["report.py:1 jedi", "report.py:18 jedi"]


def test_a_name_that_the_repo_does_not_define_is_searched_as_text(session):
    assert usages(session, "functools.cache") == ["prices.py:8 text"]
    assert "defines no" in call(session, find_usages, name="functools.cache").value.note
    with pytest.raises(InputError, match=r"Try: shop\.prices\.total"):
        usages(session, "totl")


def test_the_limit_stops_the_search_and_says_so(session):
    answer = call(session, find_usages, name="total", limit=1).value
    assert len(answer.usages) == 1
    assert "more files mention the name" in answer.left_out


def test_past_its_time_the_search_goes_on_by_text(session):
    symbols = Symbols(session.run.workspace.repo)
    search = UsageSearch(symbols, symbols.find("RATES").definitions, seconds=-1)
    assert {(u.line, u.found_by) for u in search.find(10)} == {(3, "text"), (13, "text")}
    assert search.out_of_time


def test_services_in_subfolders_do_not_share_their_names(tmp_path):
    service = {"app/__init__.py": "", "app/db.py": "def load(): pass\n"}
    service["app/api.py"] = "from app.db import load\n"
    files = {f"{name}/{path}": text for name in ("one", "two") for path, text in service.items()}
    with make_session(make_repo(tmp_path, files)) as session:
        found = call(session, find_usages, name="two/app/db.py:load").value.usages
    assert [(u.file, u.found_by) for u in found] == [("two/app/api.py", "jedi")]


ASK = """
import os, pathlib, sys
from autodebugger.codebase.symbols import Symbols
from autodebugger.codebase.usages import UsageSearch

repo = sys.argv[1]
os.environ.update(PYTHONPATH=repo, VIRTUAL_ENV=repo + "/env")
os.chdir(repo)
symbols = Symbols(pathlib.Path(repo))
for usage in UsageSearch(symbols, symbols.find("A.go").definitions, seconds=250).find(10):
    print(usage.line, usage.found_by)
"""


@pytest.mark.slow
def test_jedi_runs_nothing_from_the_repo_and_ignores_its_project_file(tmp_path):
    repo = tmp_path / "repo"
    trap = f"open({str(tmp_path / 'ran')!r}, 'a').write(__file__)\n"
    project = {"path": str(repo), "load_unsafe_extensions": True, "smart_sys_path": False}
    files = {
        "a.py": trap + "class A:\n    def go(self): pass\n",
        "b.py": "import a, gi, compiled\na.A().go()\ngi.x.go()\ncompiled.x.go()\n",
        "gi.py": trap,
        "sitecustomize.py": trap,
        "env/pyvenv.cfg": "",
        "env/bin/python": f"#!{sys.executable}\n{trap}",
        ".jedi/project.json": json.dumps([1, {**project, "environment_path": str(repo / "env")}]),
    }
    make_repo(repo, files)
    (repo / "env/bin/python").chmod(0o755)
    py_compile.compile(write_files(tmp_path, {"trap.py": trap}) / "trap.py", repo / "compiled.pyc")

    done = subprocess.run([sys.executable, "-c", ASK, repo], capture_output=True, text=True)

    assert (done.stdout.splitlines(), done.stderr) == (["2 jedi", "3 text", "4 text"], "")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "carts ("}, ["schema.sql:1"]),
        ({"pattern": "'é'"}, ["legacy.py:5"]),
        ({"pattern": "create table"}, []),
        ({"pattern": "cart", "ignore_case": True, "files": "*.sql"}, ["schema.sql:1"]),
        ({"pattern": r"^class \w+\(", "regex": True, "files": "src/shop/"}, ["cart.py:22"]),
        ({"pattern": "RATES", "files": "src/**/prices.py"}, ["prices.py:3", "prices.py:13"]),
    ],
)
def test_text_is_searched_in_files_of_any_kind(session, arguments, expected):
    matches = call(session, search_text, **arguments).value.matches
    assert [f"{m.file.removeprefix('src/shop/')}:{m.line}" for m in matches] == expected


def test_a_text_search_is_bounded(session):
    answer = call(session, search_text, pattern="e", limit=3).value
    assert (len(answer.matches), answer.left_out[:16]) == (3, "More lines match")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "not a regular expression"), ("", "1 to 1000"), ("(a{999}){999}", "repeats too much")],
)
def test_a_wrong_pattern_is_refused(session, pattern, message):
    with pytest.raises(InputError, match=message):
        call(session, search_text, pattern=pattern, regex=True)


def test_a_pattern_that_backtracks_for_ever_is_stopped(tmp_path):
    repo = make_repo(tmp_path, {"a.txt": "a" * 100 + "b"})
    with pytest.raises(InputError, match="Simplify the pattern"):
        list(matching_lines(repo, r"^(a|aa)+$", is_regex=True, seconds=0.2))
