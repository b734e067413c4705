import pytest

from tests.support.puppet import puppet
from tests.support.repos import write_files
from tests.support.servers import wait_for

FILES = {
    "src/rooms/__init__.py": "",
    "src/rooms/booking.py": """
        class Room:
            def unbook(self):
                try:
                    total = sum([
                        1,
                    ])
                except KeyError:
                    total = 0
                # Nothing here.
                return total

        def outer(kept, lost):
            def inner():
                return kept
            return inner
    """,
    "src/rooms/api.py": "def unbook():\n    return 1\n",
    "src/halls/api.py": "def hire():\n    return 1\n",
    "src/latin.py": "# coding: latin-1\r\ndef café():\r\n\treturn 'é' is 1\r\n".encode("latin-1"),
    "twins.py": "def twin(): pass\nclass A:\n    def twin(self): pass\n",
    "broken.py": "def unbook(:\n",
    "env/pyvenv.cfg": "",
    "env/lib/site-packages/vendor.py": "def hire():\n    return 1\n",
}
UNBOOK = ("src/rooms/booking.py", "Room.unbook")


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with puppet(write_files(tmp_path_factory.mktemp("places"), FILES)) as process:
        process.run("import sys; sys.path += ['src', 'env/lib/site-packages']")
        process.run("import rooms.booking, rooms.api")
        yield process


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"typeName": "rooms.booking.Room", "methodName": "unbook"}, (*UNBOOK, 2)),
        ({"typeName": "Room", "methodName": "unbook"}, (*UNBOOK, 2)),
        ({"typeName": "api", "methodName": "unbook"}, ("src/rooms/api.py", "unbook", 1)),
        ({"methodName": "hire"}, ("src/halls/api.py", "hire", 1)),
        ({"methodName": "café"}, ("src/latin.py", "café", 2)),
        ({"source_file": "booking.py", "lines": [10]}, (*UNBOOK, 10)),
        ({"source_file": "/app/rooms/booking.py", "lines": [5]}, (*UNBOOK, 4)),
        ({"source_file": "src\\rooms\\booking.py", "lines": [2]}, (*UNBOOK, 3)),
        ({"source_file": "./src/rooms/booking.py", "lines": [7]}, (*UNBOOK, 8)),
    ],
)
def test_a_place_is_found_by_the_unique_end_of_its_name(live, where, found):
    probe = live.answer(live.drop({"where": where}))
    assert (probe.file, probe.function, probe.line) == found, probe
    assert live.errors() == ""


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"methodName": "unbook"}, "any of: rooms.api.unbook, rooms.booking.Room.unbook"),
        ({"typeName": "Room", "methodName": "unbok"}, "src.rooms.booking.Room.unbook"),
        ({"methodName": "twin"}, "any of: twins.A.twin, twins.twin"),
        ({"methodName": "Room"}, "nearest: src.rooms.booking.Room.unbook"),
        ({"source_file": "api.py", "lines": [2]}, "any of: src/halls/api.py, src/rooms/api.py"),
        ({"source_file": "bokking.py", "lines": [2]}, "nearest: src/rooms/booking.py"),
        ({"source_file": "booking.py", "lines": [9]}, "line 10, in Room.unbook"),
        ({"source_file": "broken.py", "lines": [1]}, "does not compile"),
        ({"source_file": "json/decoder.py", "lines": [340]}, "runtime itself runs on"),
        ({"methodName": "inner", "when": "lost"}, "does not keep the outer variable 'lost'"),
        ({"methodName": "inner", "when": "print(kept)"}, "print"),
    ],
)
def test_a_probe_that_cannot_bind_says_why_and_what_would(live, document, reason):
    probe = live.answer(live.drop(document))
    assert probe.state == "error"
    assert reason in probe.detail


@pytest.mark.slow
def test_a_dependency_can_be_probed_once_it_is_imported(live):
    probe = live.answer(live.drop({"typeName": "vendor", "methodName": "hire"}))
    assert probe.state == "error"
    live.run("import vendor")
    wait_for(lambda: live.status(probe).state == "installed")
    live("vendor.hire()")
    assert len(live.snapshots(probe)) == 1
