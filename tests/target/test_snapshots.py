import json
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.settings.workspace import Workspace
from autodebugger.target.snapshot_reader import (
    SnapshotReader,
    snapshots_in_log,
    wait_for_snapshots,
    why_none,
)
from tests.support.puppet import puppet


def text_of(snapshot_id, probe_id="p", age=0):
    timestamp = (time.time() - age) * 1000
    body = {"id": snapshot_id, "timestamp": timestamp, "probe": {"id": probe_id}, "captures": {}}
    return json.dumps({"snapshot": body})


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace.of(tmp_path).create()
    (workspace.probes / "p.json").write_text('{"methodName": "f"}')
    return workspace


def ids(snapshots):
    return [snapshot.id for snapshot in snapshots]


def test_the_wait_finds_what_came_before_it_and_waits_for_every_probe(workspace):
    (workspace.snapshots / "a.json").write_text(text_of("a"))
    (workspace.snapshots / "other.json").write_text(text_of("other", "r"))
    later = workspace.snapshots / "b.json"
    threading.Timer(0.1, lambda: later.write_text(text_of("b", "q"))).start()
    assert ids(wait_for_snapshots(workspace, ["p", "q"], timeout=60)) == ["a", "b"]


def test_neither_an_earlier_probes_snapshot_nor_one_already_served_is_new(workspace):
    (workspace.snapshots / "old.json").write_text(text_of("old", age=600))
    (workspace.snapshots / "had.json").write_text(text_of("had"))
    assert wait_for_snapshots(workspace, ["p"], timeout=0.05, served={"had"}) == []


def test_half_a_file_is_read_only_once_it_is_whole_and_other_files_never(workspace):
    reader, whole = SnapshotReader(workspace), text_of("a")
    (workspace.snapshots / "a.json").write_text(whole[:40])
    (workspace.snapshots / "list.json").write_text("[1]")
    (workspace.snapshots / "deep.json").write_text("[" * 100_000)
    assert reader.new() == []
    (workspace.snapshots / "a.json").write_text(whole)
    assert (ids(reader.new()), reader.new()) == (["a"], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_that_an_editor_saved_again_is_the_same_snapshot(workspace, encoding):
    document = json.loads(text_of("é"))
    text = json.dumps(document, indent="\t", ensure_ascii=False)
    (workspace.snapshots / "a.json").write_text(text, encoding, newline="\r\n")
    assert [each.data for each in SnapshotReader(workspace).new()] == [document["snapshot"]]


def test_a_file_that_stays_damaged_is_named_once(workspace, monkeypatch, caplog):
    monkeypatch.setattr("autodebugger.target.snapshot_reader._COPYING_SECONDS", -1)
    (workspace.snapshots / "a.json").write_text(text_of("a")[:40])
    reader = SnapshotReader(workspace)
    assert reader.new() == reader.new() == []
    assert caplog.text.count("a.json is left out") == 1


def test_with_no_runtime_that_is_the_reason(workspace):
    assert "No process has the runtime" in why_none(workspace, ["p"])["p"]


@pytest.mark.slow
def test_a_silent_probe_is_told_apart_by_its_cause(tmp_path):
    with puppet(tmp_path) as live:
        unloaded = live.module("def f():\n    pass\n", load=False)
        name = live.module("def f():\n    pass\ndef g():\n    yield\n")
        causes = {
            live.probe(unloaded, "f").id: "has not been imported yet",
            live.probe(name, "missing").id: "not bound. There is no function",
            live.probe(name, [2]).id: "was not reached",
            live.probe(name, "g").id: "has not ended yet",
            live.probe(name, "f", expires_at=1).id: "expired",
        }
        live.run("paused = m.g(); next(paused)")
        for probe_id, reason in why_none(live.workspace, causes).items():
            assert causes[probe_id] in reason


LINE = text_of("a")
WHEN = "2030-01-01T00:00:00Z"


@pytest.mark.parametrize(
    "lines",
    [
        [LINE],
        [f"[pod/web-1/app] {WHEN} {LINE}\r\n"],
        [LINE[:50], LINE],
        [f"{WHEN} stdout P {LINE[:30]}\n", f"{WHEN} stdout F {LINE[30:]}\n"],
        [json.dumps({"log": part, "stream": "stdout"}) for part in (LINE[:30], LINE[30:] + "\n")],
        [json.dumps({"@timestamp": WHEN, "message": LINE})],
        [json.dumps({"pod": "web-1", **json.loads(LINE)})],
    ],
    ids=["bare", "kubectl", "cut", "cri", "docker", "wrapped", "merged"],
)
def test_snapshots_are_found_in_the_usual_log_formats(lines):
    noise = ["GET / 200", '{"level": "info"}', '{"snapshot": 3}', "{"]
    assert ids(snapshots_in_log([*noise, *lines, *noise])) == ["a"]


PIECES = [LINE, LINE[:30], LINE[30:], '{"snapshot"', '{"log":', "1 stdout P ", "1 stdout F "]
PIECES += [
    *'{}[]":,\0 ',
    "NaN",
    '"stream":1',
    LINE.replace('"timestamp": ', '"timestamp": 1e99,"":'),
]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), max_size=4))
def test_no_log_gives_a_false_snapshot_or_hides_the_later_ones(lines):
    found = list(snapshots_in_log([*lines, text_of("b"), text_of("last")]))
    assert ids(found)[-1] == "last"
    assert all(time.gmtime(snapshot.timestamp / 1000) for snapshot in found)
