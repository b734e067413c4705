"""How the calls end that leave the repo from one statement."""

import json
import subprocess
import sys

import pytest

LIBRARY = """
import asyncio

def parse(text):
    try:
        return int(text)
    except TypeError:
        return None

async def fetch(text):
    await asyncio.sleep(0)
    return int(text)
"""
APP = """
import library

def parse(text):
    library.parse("1")
    return library.parse(text)

async def fetch(text):
    return await library.fetch(text)
"""
WATCH = """
import asyncio, contextlib, json, os, sys
from autodebugger.runtime.trials.exits import Exits

repo, line, calls = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
sys.path[:0] = repo, os.path.dirname(repo)
from app import fetch, parse

exits = Exits(repo, "app.py", line, line)
for call in calls:
    with contextlib.suppress(ValueError):
        eval(call)
print(json.dumps([*exits.report()["exits"].values()]))
"""


@pytest.mark.parametrize(
    ("line", "calls", "returned"),
    [
        (6, ["parse('x')"], [False]),
        (6, ["parse('x')", "parse('2')"], [True]),
        (6, ["parse(None)"], [True]),
        (9, ["asyncio.run(fetch('x'))"], [False]),
        (9, ["asyncio.run(fetch('2'))"], [True]),
        (9, ["parse('2')"], []),
    ],
)
def test_a_call_has_returned_only_if_no_exception_came_out_of_it(tmp_path, line, calls, returned):
    repo = tmp_path.resolve() / "repo"
    repo.mkdir()
    (repo / "app.py").write_text(APP)
    (tmp_path / "library.py").write_text(LIBRARY)
    printed = subprocess.check_output([sys.executable, "-c", WATCH, repo, str(line), *calls])
    assert json.loads(printed) == returned
