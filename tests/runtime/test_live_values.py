"""Capture and expressions through real probes, on each supported Python."""

import json
from pathlib import Path

import pytest

from tests.support import traps
from tests.support.puppet import puppet, values
from tests.support.pythons import VERSIONS, find_python


@pytest.fixture(scope="module", params=VERSIONS)
def live(request, tmp_path_factory):
    with puppet(tmp_path_factory.mktemp("live"), find_python(request.param)) as process:
        yield process


def test_a_probe_reads_every_trap_and_springs_none(live):
    name = live.module(Path(traps.__file__).read_text() + "\n\ndef take(found):\n    pass\n")
    watch = ["found['thing'].a", "found['thing'].lazy", "found['number'] == 3", "len(found['row'])"]
    probe = live.probe(name, "take", watch=watch, template="{found['moment']} {found['row']}")
    live("m.take(m.traps())")
    (snapshot,) = live.snapshots(probe)
    assert live("m.sprung") == []
    point = snapshot["captures"]["return"]
    found = values({key["value"]: item for key, item in point["arguments"]["found"]["entries"]})
    assert [found[name] for name in ("text", "number", "day", "price", "path", "colour")] == [
        *("abc", "3", "2026-01-02", "1.5", "/a/b", "RED")
    ]
    assert values(point["watches"]) == {watch[0]: "1", watch[3]: "2"}
    assert [error["expr"] for error in snapshot["evaluationErrors"]] == watch[1:3]
    assert snapshot["message"] == "2026-01-02T00:00:00 (Zone) TrappedList([1, TrappedObject(a=1)])"


def test_values_written_in_c_are_read_on_this_python(live):
    name = live.module(
        "import array, re, sqlite3, uuid\n"
        "def work():\n"
        "    connection = sqlite3.connect(':memory:')\n"
        "    connection.row_factory = sqlite3.Row\n"
        "    row = connection.execute('select 1').fetchone()\n"
        "    numbers, pattern, key = array.array('i', [1]), re.compile('a+'), uuid.UUID(int=1)\n"
        "    connection.close()\n"
    )
    probe = live.probe(name, "work")
    live("m.work()")
    found = live.snapshots(probe)[0]["captures"]["return"]["locals"]
    assert (found["row"]["size"], found["numbers"]["size"]) == (1, 1)
    assert (found["pattern"]["value"], found["key"]["value"][-2:]) == ("a+", "01")


def test_a_secret_is_hidden_under_other_names_and_as_a_result(live):
    name = live.module(
        "def make_token(user, password):\n"
        "    parameters = (user, password)\n"
        "    issued = 'Kq81' + user\n"
        "    return issued\n"
    )
    probe = live.probe(name, "make_token", watch=["@return[:4]"], template="{parameters[1]}")
    live("m.make_token('ada', 'n\"é-Hunter2')")
    (snapshot,) = live.snapshots(probe)
    text = json.dumps(snapshot)
    assert "Hunter2" not in text and "Kq81" not in text and '"ada"' in text
    assert snapshot["message"] == "[redacted]"


def test_a_secret_of_the_environment_is_hidden_under_any_name(live):
    name = live.module("def check(given, word, long, other):\n    pass\n")
    live.run(
        "import os; os.environ.update(SHOP_TOKEN='t0k-3n-42', SHOP_DB='db://app:pa55-w0rd@host',"
        " SHOP_SECRET='1a' * 200, SHOP_NAME='corner-shop-7')"
    )
    probe = live.probe(name, "check")
    live("m.check('is t0k-3n-42', 'pa55-w0rd', '1a' * 200, 'corner-shop-7')")
    found = values(live.snapshots(probe)[0]["captures"]["entry"]["arguments"])
    assert [*found.values()] == ["is [redacted]", "[redacted]", "[redacted]", "corner-shop-7"]
