import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodebugger.runtime.probes.expressions import Expression
from autodebugger.runtime.probes.probe_file import MAX_BYTES, ProbeError, Spec, parse
from autodebugger.runtime.values.secrets import Rules

SHORT = {"typeName": "rooms.booking.Room", "methodName": "unbook"}
LONG = {
    "id": "café",
    "where": {"source_file": "rooms/booking.py", "lines": [41]},
    "when": "name == 'é'",
    "template": "got {name}",
    "watch": ["len(rows)"],
    "evaluate_at": "exit",
    "capture": {"max_reference_depth": 2},
    "sampling": {"snapshots_per_second": 0.5},
    "hit_limit": 3,
    "expires_at": "2030-01-01T00:00:00Z",
    "engine": "settrace",
}


def parsed(document):
    return parse(json.dumps(document).encode(), "stem")


def test_the_short_form_is_enough_and_takes_the_files_name():
    assert parsed(SHORT) == Spec(id="stem", name="rooms.booking.Room.unbook")


def test_the_long_form_is_read_whole():
    assert parsed(LONG) == Spec(
        id="café",
        file="rooms/booking.py",
        lines=(41,),
        when="name == 'é'",
        template="got {name}",
        watch=("len(rows)",),
        evaluate_at="exit",
        limits=(("depth", 2),),
        per_second=0.5,
        hit_limit=3,
        expires_at=1893456000,
        engine="settrace",
    )


def test_datadogs_own_spelling_is_read():
    document = {
        "type": "LOG_PROBE",
        "language": "python",
        "where": {"sourceFile": "a.py", "lines": ["7"], "typeName": None},
        "when": {"dsl": "x > 1", "json": {}},
        "evaluateAt": "EXIT",
        "captureSnapshot": False,
    }
    spec = parsed(document)
    assert (spec.file, spec.lines, spec.when) == ("a.py", (7,), "x > 1")


DATADOG = {"type": "LOG_PROBE", "where": {"type": "shop", "method": "pay"}}


def test_a_file_with_a_type_has_datadogs_defaults():
    log, snapshot = parsed(DATADOG), parsed({**DATADOG, "captureSnapshot": True})
    assert (log.name, log.evaluate_at) == ("shop.pay", "exit")
    assert (log.capture_snapshot, log.per_second) == (False, 5000)
    assert (snapshot.capture_snapshot, snapshot.per_second) == (True, 1)
    assert dict(snapshot.limits) == {"depth": 2, "items": 100, "characters": 255, "fields": 20}


def test_a_datadog_probe_keeps_to_the_environment_that_it_is_tagged_for(monkeypatch):
    monkeypatch.setenv("DD_ENV", "staging")
    assert parsed({**DATADOG, "tags": ["env:staging", "team:a"]}) == parsed(DATADOG)
    with pytest.raises(ProbeError, match="env:prod"):
        parsed({**DATADOG, "tags": ["env:prod"]})


N, NAME, ROWS, IT = ({"ref": name} for name in ("n", "name", "rows", "@it"))


@pytest.mark.parametrize(
    ("tree", "value"),
    [
        ({"and": [{"ge": [N, 3]}, {"not": {"eq": [NAME, None]}}]}, True),
        ({"or": [{"lt": [N, -1]}, False]}, False),
        ({"contains": [NAME, "d"]}, True),
        ({"startsWith": [NAME, "' or '"]}, False),
        ({"substring": [NAME, 1, 3]}, "da"),
        ({"index": [ROWS, 1]}, 5),
        ({"getmember": [{"ref": "@return"}, "size"]}, 4),
        ({"isEmpty": ROWS}, False),
        ({"all": [ROWS, {"gt": [IT, N]}]}, False),
        ({"count": {"filter": [ROWS, {"gt": [IT, N]}]}}, 1),
        ({"any": [{"ref": "table"}, {"eq": [{"ref": "@value"}, 1]}]}, True),
        ({"any": [{"ref": "table"}, {"eq": [{"ref": "@key"}, 1]}]}, False),
    ],
)
def test_an_expression_given_as_json_means_what_it_does_at_datadog(tree, value):
    source = parsed({**DATADOG, "when": {"dsl": "only && a label", "json": tree}}).when
    variables = {"n": 3, "name": "Ada", "rows": [1, 5], "table": {"a": 1}}
    variables["@return"] = SimpleNamespace(size=4)
    assert Expression(source, Rules()).evaluate(variables, {}) == value


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    text = "\r\n" + json.dumps(LONG, indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    assert parse(text.encode(encoding), "stem") == parsed(LONG)


@pytest.mark.parametrize(
    "moment",
    ["2030-01-01", "2030-01-01 01:00:00+0100", "2030-01-01t00:00:00.000000000z", 1893456000],
)
def test_an_expiry_may_be_spelt_in_the_usual_ways(moment):
    assert parsed({**SHORT, "expires_at": moment}).expires_at == 1893456000


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not valid JSON"),
        (b'{"methodName": "f",}', "line 1 column"),
        (b"[" * 60_000, "not valid JSON"),
        (b" " * (MAX_BYTES + 1), "larger than 64 kB"),
        ([], "must be a JSON object"),
        ({"typeName": "Room"}, "names no place"),
        ({**SHORT, "lines": [3]}, "names no place"),
        ({**SHORT, "wen": "x"}, "no key 'wen'. Try: when"),
        ({**SHORT, "format": 2}, "newer"),
        ({**SHORT, "id": "../x"}, "no slash"),
        ({**SHORT, "hit_limit": 0}, "whole number from 1"),
        ({**SHORT, "sampling": {"snapshots_per_second": float("nan")}}, "must be a number"),
        ({**SHORT, "watch": ["x"] * 11}, "at most 10"),
        ({**SHORT, "expires_at": "tomorrow"}, "such as"),
        ({**LONG, "evaluate_at": "exception"}, "Name the function"),
        ({**DATADOG, "type": "METRIC_PROBE"}, "'METRIC_PROBE' is not supported"),
        ({**DATADOG, "type": "METRIC_PROBE", "metricName": "m"}, "'METRIC_PROBE' is not"),
        ({**DATADOG, "type": "SPAN_PROBE"}, "'SPAN_PROBE' is not supported"),
        ({**DATADOG, "captureExpressions": [{}]}, "captureExpressions is not supported"),
        ({**DATADOG, "when": {"json": {"matches": [NAME, "a"]}}}, "'matches' is not supported"),
        ({**DATADOG, "when": {"json": {"ref": "a or b"}}}, "is not a name"),
        ({**SHORT, "when": {"dsl": ""}}, "neither"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_is_refused_with_its_cause(data, reason):
    with pytest.raises(ProbeError, match=reason):
        parse(data if isinstance(data, bytes) else json.dumps(data).encode(), "stem")


TREE = ("dsl", "json", "str", "ref", "any", "eq", "getmember", "type", "tags", "segments")
KEYS = st.sampled_from([*SHORT, *LONG, *LONG["where"], *LONG["capture"], *LONG["sampling"], *TREE])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
WHOLE = json.dumps(LONG).encode()
CUT = st.integers(0, len(WHOLE))


@settings(derandomize=True, max_examples=250, deadline=None)
@given(
    st.binary()
    | st.builds(lambda at, to, noise: WHOLE[:at] + noise + WHOLE[to:], CUT, CUT, st.binary())
    | st.builds(lambda key, value: json.dumps({**LONG, key: value}).encode(), KEYS, JSON)
    | st.builds(lambda key, value: json.dumps({**SHORT, key: value}).encode(), KEYS, JSON)
    | st.builds(lambda key, value: json.dumps({**DATADOG, key: value}).encode(), KEYS, JSON)
)
def test_any_bytes_give_a_usable_probe_or_a_refusal(data):
    with suppress(ProbeError):
        spec = parse(data, "stem")
        assert spec.name or (spec.file and min(spec.lines) >= 1)
        assert spec.per_second > 0
