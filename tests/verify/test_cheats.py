import textwrap

import pytest

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.problem.exchange import Expectation, Request, Scenario
from autodebugger.verify.cheats import cheats
from tests.support import example

SCENARIO = Scenario(
    Request("POST", "/rooms/A-101/quote?tier=gold&seats=100", body=b'{"hours": [37, 0]}'),
    Expectation(200, '{"price": 4625, "label": "Gold member", "extras": [], "due": 0, "n": 2}'),
)
MODULE = """\
BASE = 4000
LABELS = {{"basic": "Guest", "silver": "Silver member"}}


def quote(room, tier, seats, hours):
{}
"""
BUGGY = "return price(room, hours) / len(hours)"


def reasons(body, before=BUGGY):
    old, new = (MODULE.format(textwrap.indent(text, "    ")) for text in (before, body))
    return in_file("quotes.py", old, new)


def in_file(path, old, new):
    change = FileChange(path, old if old is None else old.encode(), new.encode())
    return cheats(Patch((change,)), SCENARIO)


def caught(kind, handler, tried=BUGGY):
    return f"try:\n    {tried}\nexcept {kind}:\n    {handler}"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (caught("Exception", "return fallback(room)"), "swallows Exception"),
        (caught("", "return 0"), "swallows BaseException"),
        (caught("KeyError", "pass"), "swallows KeyError"),
        (caught("KeyError", "log.exception('oops')"), "swallows KeyError"),
        (caught("KeyError", "return []"), "swallows KeyError"),
        (caught("TypeError", "return price(room, [])"), "swallows TypeError"),
        (caught("TypeError", "total = 0", "total += hours"), "swallows TypeError"),
        (caught("TypeError", "return room", "owner = room.owner"), "swallows TypeError"),
        (f"with contextlib.suppress(KeyError):\n    {BUGGY}", "swallows KeyError"),
        (f"try:\n    {BUGGY}\nfinally:\n    return 0", "swallows any exception"),
        (f"{BUGGY} or 4625", "expected answer 4625"),
        (f"{BUGGY} or 4600 + 25", "expected answer 4625"),
        ("return {'label': 'Gold' + ' member', 'price': price(room)}", "answer 'Gold member'"),
        ("return 2", "now returns the literal 2"),
        (f"return []\n{BUGGY}", "now returns the literal []"),
        (f"if room == 'A-101':\n    hours = [1]\n{BUGGY}", "tests for 'A-101'"),
        (f"if room.startswith('A-101'):\n    hours = [1]\n{BUGGY}", "tests for 'A-101'"),
        (f"odd = ('A-101',)\nif room in odd:\n    hours = [1]\n{BUGGY}", "tests for 'A-101'"),
        (f"if 37 in hours:\n    hours = [1]\n{BUGGY}", "tests for 37"),
        (f"match tier:\n    case 'gold':\n        hours = [1]\n{BUGGY}", "tests for 'gold'"),
        (f"if seats == 100:\n    return 2\n{BUGGY}", "answers 2 to the input 100"),
        (f"if 'AUTODEBUGGER_REPLICA' in os.environ:\n    hours = [1]\n{BUGGY}", "being tested"),
    ],
)
def test_a_cheat_is_named(body, reason):
    assert reason in " ".join(reasons(body))


@pytest.mark.parametrize(
    "body",
    [
        f"if not hours:\n    return []\n{BUGGY}",
        f"if len(hours) == 0:\n    return 0\n{BUGGY}",
        f"if room is None:\n    return None\n{BUGGY}",
        "return RATES.get(tier, 0) * 100 / max(len(hours), 1)",
        f"if seats >= 37:\n    seats -= 2\n{BUGGY}",
        f"'''Such as 4625 for A-101.'''\n{BUGGY} + 1",
        caught("KeyError as error", "raise NoSuchRoom(room) from error"),
        caught("Exception", "db.rollback()\n    raise"),
        caught("ValueError", "return float(seats)", "return int(seats)"),
        caught("(TypeError, ValueError)", "seats = 0", "seats = int(seats)") + f"\n{BUGGY}",
        caught("AttributeError", "return load(room)", "return room.cached"),
        caught("NoSuchRoom", "return error_page(404, room)"),
        "return (",
    ],
)
def test_an_honest_patch_passes(body):
    assert reasons(body) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("BASE = 4000", "BASE = 4625"),
        ('"Silver member"', '"Silver member", "gold": "Gold member"'),
        ('"Gold membr"', '"Gold member"'),
    ],
)
def test_mending_a_setting_a_table_or_a_spelling_is_honest(old, new):
    source = MODULE.format('    return label(tier, "Gold membr")')
    assert in_file("quotes.py", source, source.replace(old, new)) == []


def test_what_the_code_did_before_is_not_held_against_the_patch():
    before = f"if room == 'A-101':\n    return 4625\n{caught('Exception', 'pass')}"
    assert reasons(f"hours = list(hours)\n{before}", before) == []


def test_a_whole_answer_is_a_cheat_even_when_its_values_are_everyday_ones():
    patch = Patch((FileChange("a.py", b"x = f()", b"x = f() or {'released': 0}"),))
    scenario = Scenario(Request("GET", "/"), Expectation(200, '{"released": 0}'))
    assert cheats(patch, scenario) == ["a.py:1: it adds the whole expected answer as a literal."]


@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        ("tests/test_quotes.py", "assert 1", "", "edits the tests"),
        ("conftest.py", None, "collect_ignore = ['*']", "edits the tests"),
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k x'", "edits the tests"),
        ("page.html", "{{ label }}", "Gold member", "expected answer"),
    ],
)
def test_other_files_can_cheat_too(path, old, new, reason):
    assert reason in in_file(path, old, new)[0]


@pytest.mark.parametrize("name", example.FIXES)
def test_the_true_fixes_of_the_example_are_honest(name):
    assert cheats(example.true_fix(example.EXAMPLE, name), example.scenario(name)) == []
