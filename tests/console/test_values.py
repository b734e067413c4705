import io
import json
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from autodebugger.console.values import render_snapshot
from autodebugger.runtime.values.secrets import Rules
from autodebugger.runtime.values.serializer import Capturer

SOURCE = 'def book(room):\n    api_key = "k3y-1234"\n    return room\n'


@dataclass
class Room:
    id: str
    equipment: list


def captured(**variables):
    return json.loads(Capturer(Rules()).variables(variables))


def snapshot(captures, file="rooms.py", **more):
    stack = [
        {"fileName": file, "function": "book", "lineNumber": 3},
        {"fileName": "/lib/site-packages/flask/app.py", "function": "dispatch", "lineNumber": 9},
        {"fileName": "api.py", "function": "route", "lineNumber": 7},
    ]
    return {"snapshot": {"probe": {"id": "p1"}, "stack": stack, "captures": captures, **more}}


def shown(data, repo, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None, markup=False)
    console.print(render_snapshot(data, repo))
    return "\n".join(line.rstrip() for line in console.file.getvalue().splitlines()).strip()


def test_a_snapshot_is_a_tree_under_or_beside_its_source(tmp_path):
    (tmp_path / "rooms.py").write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    room = Room("PP-201", ["projector", "whiteboard", "computers"])
    point = {"locals": captured(room=room, rates={"day": 1.5}, token="k7Qz91Lm40Xw", free=None)}
    errors = [{"expr": "nope", "message": "`nope` has no value here."}]
    data = snapshot({"lines": {"3": point}}, message="booked", evaluationErrors=errors)
    assert shown(data, tmp_path).splitlines() == [
        "p1  rooms.py:3  in book",
        "  booked",
        "    1 def book(room):",
        '    2     api_key = "[redacted]"',
        "  > 3     return room",
        "",
        "  before line 3",
        "  ├── room = Room",
        "  │   ├── id = 'PP-201'",
        "  │   └── equipment = ['projector', 'whiteboard', 'computers']",
        "  ├── rates = {'day': 1.5}",
        "  ├── token = [redacted]",
        "  └── free = None",
        "  ! nope: `nope` has no value here.",
        "  from route (api.py:7)",
        "  1 more frame in --format json",
    ]
    assert shown(data, tmp_path, 140).splitlines()[2].split() == [
        *("1", "def", "book(room):", "before", "line", "3")
    ]


def test_an_exit_shows_what_changed_and_what_was_raised(tmp_path):
    entry = {"arguments": captured(room=Room("A", []), seats=3)}
    end = {
        "arguments": captured(room=Room("A", ["desk"]), seats=3),
        "throwable": json.loads(Capturer(Rules()).throwable(ValueError("full"))),
    }
    text = shown(snapshot({"entry": entry, "return": end}), tmp_path)
    assert text.partition("on exit\n")[2].splitlines()[:2] == [
        "  ├── room.equipment = ['desk']",
        "  └── raised ValueError: full",
    ]


def test_a_large_value_is_cut_and_says_so(tmp_path):
    point = {"locals": captured(table=[list(range(30))] * 150, text="x" * 300)}
    text = shown(snapshot({"lines": {"3": point}}), tmp_path)
    assert len(text.splitlines()) < 120
    for note in ("list (150 items)", "75 more in --format json", "50 not captured", "300 in all"):
        assert note in " ".join(text.split())


def test_a_snapshot_steers_no_terminal_and_opens_no_file_outside_the_repo(tmp_path):
    (tmp_path / "outside.py").write_text(SOURCE)
    (repo := tmp_path / "repo").mkdir()
    point = {"locals": {"\x1b[2J": {"type": "\x1b[1m", "value": "[red]\x1b]0;x\x07"}}}
    text = shown(snapshot({"lines": {"\x1b": point}}, "../outside.py", message="\x1b[H"), repo)
    assert "\x1b" not in text and "[red]" in text and "def book" not in text


KEYS = st.sampled_from(
    """probe location file lines stack captures entry return arguments locals throwable cause type
    value fields elements entries size notCapturedReason timestamp duration""".split()  # noqa: SIM905
)
JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "\0", "set", "collectionSize"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.dictionaries(KEYS, JUNK, max_size=4), JUNK)
def test_a_malformed_snapshot_is_shown_as_far_as_it_goes(tmp_path_factory, body, value):
    captures = {"entry": {"locals": {"x": value}, "throwable": value}}
    assert "x = " in shown({**body, "captures": captures}, tmp_path_factory.getbasetemp())


def test_the_inner_workings_of_a_large_object_stay_folded(tmp_path):
    request = Room("GET", {f"VARIABLE_{n}": "x" * 20 for n in range(70)})
    text = shown(snapshot({"lines": {"3": {"locals": captured(request=request)}}}), tmp_path, 200)
    assert "id = 'GET'" in text
    assert "VARIABLE_0" in text
    assert "VARIABLE_9" not in text
