"""The queries, on the example and on small recorded graphs."""

import hashlib
import json
import re
import runpy
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.journal.references import Reference
from autodebugger.recorder import Recorder, rule
from autodebugger.support.errors import InputError
from tests.support.journals import answer, command

PLANNER = Path(__file__).parents[2] / "examples" / "planner.py"


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "the planner é.json"
    runpy.run_path(str(PLANNER))["main"](path)
    return "trace", "--fixture", path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.json"


def agents_in(found):
    return {event["agent_id"] for event in found["events"]}


def test_the_example_is_valid_and_says_who_spawned_whom(planner):
    assert command(*planner, "validate") == "Valid: 19 events of 4 agents.\n"
    spawners = {a["agent_id"]: a["spawned_by"] for a in answer(*planner, "agents")["agents"]}
    assert spawners == {"A": [], "B": ["A"], "C": ["A"], "D": ["A"]}
    assert "\n  B: 4 events, spawned by A at e3\n" in command(*planner, "agents")


def test_a_slice_of_the_merge_leaves_out_d_and_its_spawn(planner):
    found = answer(*planner, "slice", "merge")
    assert agents_in(found) == {"A", "B", "C"}
    assert "chairs" not in json.dumps(found)
    assert "chairs" in command(*planner, "export")


def test_why_gives_each_port_its_own_chain(planner):
    found = answer(*planner, "why", "decision")
    agent = {event["id"]: event["agent_id"] for event in found["events"]}
    chains = {port["name"]: {agent[each] for each in port["chain"]} for port in found["ports"]}
    assert chains == {"rail": {"A", "B"}, "air": {"A", "C"}}
    assert re.search(r"port air <- e\d+\n  e\d+ C offer", command(*planner, "why", "decision"))


def test_a_minimal_slice_leaves_out_the_offer_that_lost(planner):
    found = answer(*planner, "slice", "decision", "--minimal", "--rules", PLANNER)
    assert agents_in(found) == {"A", "B"}
    assert [(d["needed"], d["unneeded"]) for d in found["decisions"]] == [(["rail"], ["air"])]


def test_provenance_follows_copies_to_the_tool_and_is_coarse_beyond(planner):
    found = answer(*planner, "provenance", "answer.output.price")
    kinds = {event["id"]: event["event_type"] for event in found["events"]}
    way = [(link["kind"], kinds[Reference.parse(link["source"]).event]) for link in found["links"]]
    assert way[:4] == [
        ("exact", "merge"),
        ("exact", "offer"),
        ("exact", "tool_result"),
        ("coarse", "tool_call"),
    ]
    assert (found["origin"], found["value"]) == (found["links"][2]["source"], 64)
    assert agents_in(found) == {"A", "B"}
    assert "It is an exact copy of" in command(*planner, "provenance", "answer.output.price")


def test_a_state_has_the_hash_of_its_canonical_json(planner):
    found = answer(*planner, "reconstruct", "B", 2, "--verify")
    assert found["state"]["memory"] == {"destination": {"version": 1, "value": "Lyon"}}
    assert list(found["state"]["open_calls"].values()) == ["rail_fares"]
    canonical = json.dumps(found["state"], sort_keys=True, separators=(",", ":"))
    assert found["sha256"] == hashlib.sha256(canonical.encode()).hexdigest()
    last = answer(*planner, "reconstruct", "B")
    assert last["state"]["open_calls"] == {}
    assert answer("replay", *planner[1:])["states"]["B"] == last["sha256"]


def test_the_shipped_graph_still_replays():
    """It was written by an earlier build, so this fails if the fold changes."""
    played = answer("replay", "--fixture", PLANNER.with_suffix(".json"), "--rules", PLANNER)
    assert (played["same"], played["event_hashes"], played["decisions"]) == (True, 19, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["slice", "e99"], "There is no event 'e99'"),
        (["reconstruct", "Z", "1"], "no agent 'Z'. The agents are A, "),
        (["reconstruct", "B", "9"], "B has no event with logical_seq 9. Its events go from 1 to 4"),
        (["provenance", "e1.output.cost"], "no field e1.output.cost. e1 has the fields to, budget"),
        (["provenance", "e1.to"], "Write EVENT or EVENT.output.FIELD"),
        (["agents", "--run", "last"], "two graphs"),
        (["validate", "--rules", "absent.py"], "Cannot load rules from absent.py"),
    ],
)
def test_a_wrong_question_says_what_can_be_asked(planner, words, message):
    with pytest.raises(InputError, match=re.escape(message)):
        command(*planner, *words)


def influence(path, votes, **how):
    with Recorder(path) as recorder:
        ports = {name: recorder.agent(name).event("vote", vote) for name, vote in votes.items()}
        recorder.agent("chair").decide("motion", ports, **how)
    found = answer("trace", "slice", "decision", "--minimal", "--fixture", path)
    return found["decisions"][0], agents_in(found) - {"chair"}


def test_inputs_that_cover_for_each_other_matter_only_together(path):
    found, kept = influence(path, {"a": True, "b": True, "c": False}, rule="at_least")
    assert (found["needed"], found["together"], kept) == ([], [["a", "b"]], {"a", "b"})
    words = "trace", "slice", "last", "--minimal", "--fixture", path
    assert "Matter only together: a + b\n  Not needed: c" in command(*words)
    assert "only together#58; a and b" in command(*words, "--format", "mermaid")


def test_with_too_many_inputs_to_try_those_kept_still_decide_alone(path):
    votes = {f"v{n}": n % 4 == 0 for n in range(40)}
    found, kept = influence(path, votes, rule="at_least", given={"count": 2})
    assert not found["complete"]
    assert len(kept) >= 2
    assert all(votes[name] for name in kept)


@rule
def by_table(ports, table):
    return table[sum(1 << "abcd".index(name) for name in ports)]


@pytest.mark.slow
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.sampled_from([0, 0, 0, 1]), min_size=16, max_size=16))
def test_for_any_rule_the_groups_are_the_least_losses_that_change_it(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "table.json"
    found, kept = influence(path, dict.fromkeys("abcd"), rule=by_table, given={"table": table})
    losses = [set(gone) for size in range(1, 5) for gone in combinations("abcd", size)]
    changing = [gone for gone in losses if by_table(set("abcd") - gone, table) != table[15]]
    least = [sorted(gone) for gone in changing if not any(other < gone for other in changing)]
    assert [[name] for name in found["needed"]] + found["together"] == least
    assert by_table(kept, table) == table[15]


def test_a_models_decision_is_declared_dependence_only(path):
    found, kept = influence(path, {"a": True, "b": False}, output="carried")
    assert (found["method"], kept) == ("declared", {"a", "b"})
    said = command("trace", "slice", "last", "--minimal", "--fixture", path)
    assert "Declared dependence only" in said


@pytest.mark.parametrize(
    "question",
    [
        ["validate"],
        ["export"],
        ["agents"],
        ["slice", "last"],
        ["why", "last"],
        ["provenance", "e3"],
    ],
)
def test_hostile_text_stays_text(path, question):
    evil = '"]\nclick n0 href "x" <script>\x1b[2J %%{init}%% `|'
    with Recorder(path) as recorder:
        child = recorder.agent(evil).spawn(f"{evil}2", evil)
        child.decide(evil, {evil: child.event(evil, {evil: evil})[evil]}, evil)
    words = "trace", "--fixture", path, *question, "--format"
    assert not re.search("\x1b|^click", command(*words, "text"), re.MULTILINE)
    chart = command(*words, "mermaid").replace("<br/>", " ")
    assert chart.startswith("flowchart TD\n")
    assert not re.search("[<%`\x1b]", chart)
    assert "click" not in re.sub('"[^"\n]*"', "", chart)


def test_the_recorder_saves_after_a_crash_keeps_secrets_out_and_takes_any_value(path):
    with pytest.raises(ZeroDivisionError), Recorder(path) as recorder:
        agent = recorder.agent("A")
        login = agent.tool("login", {}, {"password": "s3cr3t-v4l", "a.b": [1, object()]})
        agent.event("note", {"last": login["a.b"][-1], "tries": {3}})
        assert login["password"].value == "s3cr3t-v4l"
        with pytest.raises(TypeError, match="not a Value"):
            agent.event("note", uses=["e1"])
        agent.event("note", 1 / 0)
    assert "s3cr3t-v4l" not in path.read_text()
    found = answer("trace", "provenance", "note.output.last", "--fixture", path)
    assert (found["origin"], found["value"]) == ('e2.output["a.b"].1', "<object>")
