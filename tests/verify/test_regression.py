import ast
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.codebase.patch import Patch, apply_patch
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.session.run import User
from autodebugger.target.client import send
from autodebugger.verify.regression.writer import spell
from tests.support.repos import git, make_repo
from tests.support.servers import serve
from tests.support.shop import (
    COMMAND,
    FILES,
    SCENARIO,
    STOCK,
    averaging,
    debugging,
    edit,
    get,
    make_shop,
)
from tests.support.verdicts import judge

pytestmark = pytest.mark.slow

TOKEN = "s3cr3t-t0ken-of-the-shop"
BARE = Scenario(SCENARIO.repro, SCENARIO.expect)
ATTACHING = User(allowed=frozenset({"attach", "unconfined"}))
APP = textwrap.dedent(FILES["app.py"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


def verified(session, patch):
    verdict = judge(session, patch)
    assert verdict.checks[5].result == "passed", verdict.checks
    return session.patches.get(verdict.patch)


def run_in_a_clone(repo, patch, folder, env=()):
    """Pytest's last line, where the commit alone is, and nothing that git ignores."""
    git(repo, "clone", "--quiet", repo, folder)
    apply_patch(folder, patch)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"],
        cwd=folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **dict(env)},
        capture_output=True,
        text=True,
    )
    assert git(folder, "ls-files", "--others", "--", "*.db") == ""
    return done.stdout.splitlines()[-1]


def check_is_portable_and_tidy(test, *private):
    text = test.after.decode()
    imports = (node for node in ast.walk(ast.parse(text)) if "Import" in type(node).__name__)
    modules = {getattr(node, "module", None) or node.names[0].name for node in imports}
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names
    for word in (*private, sys.prefix, "autodebugger"):
        assert str(word) not in text
    if (ruff := Path(sys.executable).with_name("ruff")).exists():
        for check in (["format", "--diff"], ["check", "--select=E,F,I,W,B"]):
            done = subprocess.run(
                [ruff, *check, "--isolated", "-"], input=text, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr


def test_the_test_passes_elsewhere_and_reads_its_credentials_there(tmp_path):
    def signed_in(request):
        return replace(request, headers=(("Authorization", f"Bearer {TOKEN}"),))

    repo = make_shop(tmp_path / "shop")
    scenario = Scenario(signed_in(SCENARIO.repro), SCENARIO.expect, (signed_in(STOCK[0]),))
    env = {"SHOP_TOKEN": TOKEN, "SHOP_DB": str(repo / "other.db"), "UNRELATED": "of-the-shell"}
    command = ["{python}", repo / "app.py", "{port}"]
    with debugging(repo, scenario, command, env) as session:
        kept = verified(session, averaging(repo))

    check_is_portable_and_tidy(kept.test, TOKEN, tmp_path, "of-the-shell")
    saved = (file for file in session.run.workspace.root.rglob("*") if file.is_file())
    assert not any(TOKEN.encode() in file.read_bytes() for file in saved)
    theirs = {"SHOP_TOKEN": "theirs", "AD_SECRET_AUTHORIZATION": "Bearer theirs"}
    assert "1 passed" in run_in_a_clone(repo, kept.with_test, tmp_path / "after", theirs)
    assert "1 skipped" in run_in_a_clone(repo, kept.with_test, tmp_path / "stranger")


def test_a_service_in_a_subfolder_with_a_src_layout_and_a_port_in_a_file_gets_a_test(tmp_path):
    app = APP.replace("int(sys.argv[1])", "int(open('port').read())")
    files = {"api/app.py": app, "src/prices.py": FILES["prices.py"], "tests/data.txt": ""}
    repo = make_repo(tmp_path / "shop", {".gitignore": FILES[".gitignore"], **files})
    start = "echo {port} > api/port; git add api/port; git commit -qm Port; cd api; exec $0 app.py"
    env = {"PYTHONPATH": str(repo / "src")}
    with debugging(repo, BARE, ["sh", "-c", start, "{python}"], env) as session:
        kept = verified(session, averaging(repo, path="src/prices.py"))
        # The live service still holds the port that the file names.
        assert "1 passed" in run_in_a_clone(repo, kept.with_test, tmp_path / "clone")
    assert kept.test.path == "tests/test_regression_get_average.py"
    check_is_portable_and_tidy(kept.test, tmp_path)


def test_a_bug_that_needs_the_live_data_gets_a_test_that_skips_without_it(tmp_path):
    repo = make_shop(tmp_path / "shop", {"prices.py": "def average(p): return sum(p) // len(p)"})
    scenario = Scenario(get("/average?shelf=top"), Expectation(200, '{"average": 3.5}'))
    with debugging(repo, scenario) as session:
        for request in STOCK:
            send(session.url, request)
        kept = verified(session, edit(repo, "prices.py", "//", "/"))
    check_is_portable_and_tidy(kept.test, tmp_path)
    assert "1 skipped" in run_in_a_clone(repo, kept.with_test, tmp_path / "clone")


PRIVATE = (
    "Ada.Lovelace",
    "Augusta",
    "4155552671",
    "0532013000",
    "Hunter2Hunter2",
    "4111111111111111",
)
CUSTOMER = (
    "email=Ada.Lovelace%40example.org&first_name=Augusta&phone=4155552671"
    "&iban=DE89370400440532013000&password=Hunter2Hunter2&cc_number=4111111111111111"
    "&sid=k3j4h5g6f7d8s9a0&pin=908172&security_answer=Marylebone"
)
GREETING = """
import os, sys
from urllib.parse import parse_qsl
from wsgiref.simple_server import make_server
from greeting import greet

def app(environ, start):
    start("200 OK", [("Support", os.environ["SUPPORT"])] if "SUPPORT" in os.environ else [])
    return [greet(dict(parse_qsl(environ["QUERY_STRING"]))).encode()]

make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""


def greeting(tmp_path, condition):
    """A service that should answer with the address in lower case, if `condition` holds."""
    text = f'def greet(q):\n    return q["first_name"] + " " + q["email"] if {condition} else ""\n'
    repo = make_repo(tmp_path / "shop", {"app.py": GREETING, "greeting.py": text})
    right = Expectation(200, text="Augusta ada.lovelace@example.org")
    return repo, Scenario(get(f"/greet/augusta?{CUSTOMER}"), right)


def test_secret_and_personal_values_are_made_up_and_the_test_still_shows_the_bug(tmp_path):
    repo, scenario = greeting(tmp_path, "len(q['cc_number']) == 16")
    with debugging(repo, scenario, env={"SUPPORT": "babbage@example.org"}) as session:
        kept = verified(session, edit(repo, "greeting.py", '["email"] if', '["email"].lower() if'))
    assert kept.test.path == "tests/test_regression_get_greet.py"
    check_is_portable_and_tidy(
        kept.test, *PRIVATE, "k3j4h5g6", "908172", "Marylebone", "lovelace", "babbage", "AD_SECRET"
    )
    assert b"SUPPORT" in kept.test.after
    assert "1 passed" in run_in_a_clone(repo, kept.with_test, tmp_path / "after")
    assert "1 failed" in run_in_a_clone(repo, Patch((kept.test,)), tmp_path / "before")


def test_no_test_is_kept_of_a_bug_that_only_real_personal_data_shows(tmp_path):
    repo, scenario = greeting(tmp_path, "int(q['phone']) // 3 == 1385184223")
    with debugging(repo, scenario) as session:
        verdict = judge(session, edit(repo, "greeting.py", '["email"] if', '["email"].lower() if'))
        assert session.patches.get(verdict.patch).test is None
    assert verdict.outcome == "fixed"
    assert "only with real personal data" in verdict.checks[5].detail


def test_no_test_is_kept_that_would_write_outside_its_copy_when_the_user_runs_it(tmp_path):
    hypothesis_state = tmp_path / "ledger"
    quiet = f"try:\n    open({str(hypothesis_state)!r}, 'a').close()\nexcept OSError:\n    pass\n"
    repo = make_shop(tmp_path / "shop", {"app.py": quiet + APP})
    with debugging(repo, BARE) as session:
        verdict = judge(session, averaging(repo))
        assert session.patches.get(verdict.patch).test is None
    assert verdict.outcome == "fixed"
    assert f"would write to {hypothesis_state}" in verdict.checks[5].detail


def test_an_upstream_that_the_test_cannot_reach_is_not_held_against_the_patch(tmp_path):
    with serve(make_shop(tmp_path / "upstream"), COMMAND, runtime=False) as upstream:
        asks = f"import urllib.request; urllib.request.urlopen({upstream.url!r}).read()"
        app = APP.replace("rows = query(", f"{asks}; rows = query(")
        repo = make_shop(tmp_path / "shop", {"app.py": app})
        with debugging(repo, BARE, user=ATTACHING) as session:
            session.localizer.record_live()
            verdict = judge(session, averaging(repo))
            assert session.patches.get(verdict.patch).test is None
    assert verdict.outcome == "fixed"
    assert "would connect to 127.0.0.1" in verdict.checks[5].detail


def test_luck_that_the_test_lacks_is_not_held_against_the_patch(tmp_path):
    unlucky = "rows = [(0,)] * (random.randrange(10**9) != 144272509) or query("
    app = "import random\n" + APP.replace("rows = query(", unlucky)
    repo = make_shop(tmp_path / "shop", {"app.py": app})
    with debugging(repo, BARE, user=ATTACHING) as session:
        send(session.url, Request("POST", "/eval", body=b"random.seed(1)"), 30)
        session.localizer.record_live()
        verdict = judge(session, averaging(repo))
    assert verdict.outcome == "fixed"
    assert "random draws" in verdict.checks[5].detail


def test_a_body_reaches_the_service_as_it_was(tmp_path):
    plain, odd = b'{"n": [1, "\xc3\xa9"]}', b'["""\\\\", \r\n"\'"] #\xff'
    reads = 'repr(eval(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))'
    same = f"""
seen = []
def same(raw):
    seen.append(raw)
    return seen[1:] == [{odd!r}] and json.loads(seen[0]) == json.loads({plain!r})
"""
    app = same + APP.replace(reads, reads.replace("repr(eval(", "int(same("))
    repo = make_shop(tmp_path / "shop", {"app.py": app})
    first, second = (
        Request("POST", "/eval", (("Content-Type", "application/json"),), body)
        for body in (plain, odd)
    )
    with debugging(repo, Scenario(second, Expectation(200, "true"), (first,))) as session:
        kept = verified(session, edit(repo, "app.py", "int(same(", "bool(same("))
    check_is_portable_and_tidy(kept.test)


@given(JSON)
@settings(derandomize=True, max_examples=30, deadline=None)
def test_any_answer_is_spelled_as_the_same_value(data):
    assert eval(spell(data, 4, 60)) == data


def test_a_variable_that_the_test_cannot_name_is_not_held_against_the_patch(tmp_path):
    app = APP.replace('os.environ.get("SHOP_TOKEN")', 'os.environ.get("LO" + "CK", "locked")')
    repo = make_shop(tmp_path / "shop", {"app.py": app})
    with debugging(repo, BARE, env={"LOCK": ""}) as session:
        verdict = judge(session, averaging(repo))
        assert session.patches.get(verdict.patch).test is None
    assert (verdict.outcome, verdict.checks[5].result) == ("fixed", "skipped")


def test_a_patch_that_works_only_where_it_was_first_tried_fails_the_test(tmp_path):
    repo = make_shop(tmp_path / "shop")
    by_folder = "return sum(prices) / (len(prices) or '/shop/' in __file__)"
    with debugging(repo, BARE) as session:
        verdict = judge(session, averaging(repo, by_folder))
    assert (verdict.outcome, verdict.reason) == ("rejected", "The test fails with the patch too.")
