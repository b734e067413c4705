import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autodebugger.incident.inputs import is_export, is_log
from autodebugger.incident.metrics import exports
from autodebugger.incident.metrics.collection import judge
from autodebugger.incident.metrics.meanings import meaning
from autodebugger.incident.times import Clock
from autodebugger.incident.tools.metrics import analyze_trends, get_resource_metrics
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import call
from tests.support.repos import make_session, write_files
from tests.support.signals import FUZZ, asking, damaged

START = 1_773_489_600
POINTS = [(START + 60 * n, 1250.5 if n >= 6 else 40.25) for n in range(12)]


def table(header, row, points=POINTS):
    return "\n".join([header, *(row(datetime.fromtimestamp(t, UTC), v) for t, v in points)]) + "\n"


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


EXPORTS = {
    "wide.csv": table("time,p99_ms", lambda t, v: f"{t.isoformat()},{v}"),
    "long.csv": table("metric,value,ts", lambda t, v: f"p99_ms,{v},{t.timestamp() * 1000:.0f}"),
    "grafana.csv": table(
        '\ufeffsep=,\n"Time","P99"',
        lambda t, v: f"{t:%F %T},{f'{v / 1000} s' if v > 99 else f'{v} ms'}",
    ),
    "excel.csv": table("Report;\n;\nZeit;p99 (ms)", lambda t, v: f"{t:%d.%m.%Y %H:%M};{german(v)}"),
    "american.csv": table("Date,Time,p99 [ms]", lambda t, v: f'{t:%m/%d/%Y,%I:%M %p},"{v:,}"'),
    "serial.csv": table("time,p99_ms", lambda t, v: f"{t.timestamp() / 86400 + 25569:.6f},{v}"),
    "newest first.tsv": table("\tlatencyP99Ms", lambda t, v: f"{t}\t{v}", POINTS[::-1]),
    "unicode.TXT": table("Time\tP99 (ms)", lambda t, v: f"{t:%d/%m/%Y %H:%M}\t{v}"),
    "labelled.csv": table("time,method,level,p99_ms", lambda t, v: f"{t},GET,a,{v}"),
    "late start.csv": table("time,p99_ms\n2026-03-14 11:59,NaN", lambda t, v: f"{t},{v}"),
    "packed.csv.gz": table("time,\x1b[1mp99_ms\x1b[0m", lambda t, v: f"{t:%b %d %Y %H:%M},{v}"),
    "rows.json": json.dumps({"data": [{"time": t, "latency": {"p99_ms": v}} for t, v in POINTS]}),
    "lines.jsonl": "\n".join(
        json.dumps({"ts": t, "name": "p99_ms", "value": v}) for t, v in POINTS
    ),
    "pairs.json": json.dumps({"p99_ms": POINTS}),
    "columns.json": json.dumps({"time": [t for t, _ in POINTS], "p99_ms": [v for _, v in POINTS]}),
    "graphite.json": json.dumps([{"target": "p99.ms", "datapoints": [p[::-1] for p in POINTS]}]),
    "prometheus.json": json.dumps(
        {
            "data": {
                "result": [
                    {
                        "metric": {"__name__": "p99_ms", "method": "GET"},
                        "values": [[t, str(v)] for t, v in POINTS],
                    }
                ]
            }
        }
    ),
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.fixture
def trends(tmp_path):
    def trends(content, name="m.csv", names=None, **arguments):
        data = content.encode("utf-16" if name.endswith(".TXT") else "utf-8")
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return asking(tmp_path, metric_files=[name], metric_names=names or {})(
            "analyze_trends", **arguments
        )

    return trends


@pytest.mark.parametrize("name", EXPORTS)
def test_each_shape_of_export_gives_the_same_series(trends, tmp_path, name):
    found = trends(EXPORTS[name], name)

    (series,) = found.series
    assert (series.metric, series.unit, found.sources[0].detail) == ("latency_p99", "seconds", "")
    assert list(series.points) == [(t, pytest.approx(v / 1000)) for t, v in POINTS]
    assert "rose from 40 ms to 1.3 s at 2026-03-14 12:06:00 UTC" in found.summary
    assert is_export(tmp_path / name) and not is_log(tmp_path / name)


def test_a_log_is_not_taken_for_an_export(tmp_path):
    logs = {"a.json": '{"ts": 1, "msg": "x", "n": 2}', "b.csv": "time,level,message\n", "c.log": ""}
    logs |= {"d.csv": "Date, Method, Path, Status\n", "e.txt": "2026-03-14 12:00:00,123 ready\n"}
    write_files(tmp_path, logs)

    assert all(is_log(tmp_path / name) and not is_export(tmp_path / name) for name in logs)


@pytest.mark.parametrize(
    ("name", "metric", "kind"),
    [
        ("process_resident_memory_bytes", "memory", "memory"),
        ("Max RSS (MB)", "memory", "memory"),
        ("mem_limit_mb", "memory_limit", "memory"),
        ("memory_free", "memory_free", "other"),
        ("db_query_p95_ms", "db_query_p95_ms", "latency"),
        ("pool_wait_ms", "pool_wait_ms", "latency"),
        ("pool_in_use", "connections", "connections"),
        ("5xx %", "error_rate", "errors"),
        ("process_cpu_seconds_total", "cpu", "cpu"),
        ("uptime_seconds", "uptime_seconds", "other"),
    ],
)
def test_a_column_is_known_by_its_words(name, metric, kind):
    assert meaning(name) == (metric, kind)


def test_a_mapped_column_gets_our_name_and_a_limit_beside_it_its_time_to_exhaustion(trends):
    text = "time,ballast_mb,quota_mb\n" + "".join(
        f"{START + n},{100 + n},400\n" for n in range(101)
    )

    found = trends(
        text, names={"memory": "ballast_mb", "memory_limit": "quota_mb"}, metric="memory"
    )

    assert "grows by 60 MB a minute" in found.summary and "reach 400 MB in 3.3 min" in found.summary
    assert (
        trends(text, metric="ballast*", ceiling=2**20 * 300)
        .series[0]
        .trend.leak.seconds_to_exhaustion
        == 100
    )


def test_a_counter_is_a_rate_across_a_reset_and_labels_make_series(trends):
    rows = (
        f"{START + n},{pod},{n % 30 * rate + rate}\n"
        for n in range(50)
        for pod, rate in (("a", 2), ("b", 7))
    )

    found = trends("time,pod,requests_total\n" + "".join(rows))

    assert [(s.labels, s.minimum, s.maximum) for s in found.series] == [
        ({"pod": "a"}, 2, 2),
        ({"pod": "b"}, 7, 7),
    ]
    assert found.leaking == 0


def test_what_is_left_out_or_assumed_is_said(trends):
    text = table("time,queue", lambda t, v: f'{t},"1,234"') + f"{START + 999},#REF!\nTotal,9\n"

    summary = trends(text).summary

    for said in ("1 row with no time, such as 'Total'", "'#REF!'", "1,234 was read as 1234"):
        assert said in summary


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no rows"),
        ("a,b\n1,2\n", "No column holds times"),
        ('{"a": [', "not JSON"),
        (f"{START},1\n", "no header"),
        ("PK\x03\x04", "Save it as CSV"),
    ],
)
def test_an_export_that_cannot_be_read_is_named(trends, text, said):
    found = trends(text)

    assert (found.rose, found.down[0].source, said in found.summary) == (None, "m.csv", True)


def test_a_metric_that_no_source_has_is_unknown_and_the_others_are_listed(trends):
    found = trends(EXPORTS["wide.csv"], metric="memory")

    assert (found.leaking, found.missing) == (None, ("memory",))
    assert "have latency_p99" in found.summary


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("bomb.csv.gz", "0" * 2**21, "larger than 1 MB"),
        ("long.csv", "time,a\n" + f"{START},1\n" * 5000, "9,000 cells"),
        ("deep.json", "[" * 20_000, "9,000 cells"),
        (
            "sparse.json",
            json.dumps([{"time": START, str(n): 1} for n in range(200)]),
            "9,000 cells",
        ),
        ("wide.json", json.dumps([dict.fromkeys(range(2001), 1)]), "2,000 columns"),
        (
            "many.csv",
            "time,name,value\n" + "".join(f"{START},m{n},1\n" for n in range(2001)),
            "2,000",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_an_export_past_a_limit_is_refused(trends, monkeypatch, name, text, said):
    monkeypatch.setattr(exports, "MAX_BYTES", 2**20)
    monkeypatch.setattr(exports, "MAX_CELLS", 9000)

    assert said in trends(text, name).down[0].detail


@FUZZ
@given(data=st.data(), name=st.sampled_from(list(EXPORTS)))
def test_a_damaged_export_gives_series_or_a_reason(scratch, data, name):
    (path := scratch / "export").write_bytes(data.draw(damaged(EXPORTS[name])))
    try:
        found, _ = exports.read_export(path, name, Clock(UTC), {})
    except InputError as error:
        assert error.problem
    else:
        assert judge(found).total <= len(found)
        assert all(each.points == sorted(each.points) for each in found)


def test_with_no_metrics_the_requests_in_a_log_give_latency_and_errors_by_route(tmp_path):
    lines = (
        f"{START + n} GET /{route}/{n} {503 if bad and n % 2 else 200} {2000 if bad else 20}ms\n"
        for n in range(600)
        for route, bad in (("orders", n >= 400), ("items", False))
    )
    ask = asking(write_files(tmp_path, {"access.log": "".join(lines)}), log_files=["access.log"])

    change = ask("get_performance_metrics", route="/orders").series[0].trend.change
    errors = {s.labels.get("route"): s.latest for s in ask("get_error_rates").series}

    assert (change.before, change.after) == (
        pytest.approx(0.02, rel=0.05),
        pytest.approx(2, rel=0.05),
    )
    assert change.at.timestamp() == pytest.approx(START + 400, abs=8)
    assert errors == {None: 0.25, "GET /orders/<*>": 0.5, "GET /items/<*>": 0}


def test_the_samples_of_a_real_process_add_up_over_calls_and_its_end_is_named(tmp_path):
    leaks = "kept = []\nwhile not print(flush=True) and input(): kept.append(b'x' * 2**22)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with make_session(tmp_path) as session:
        with subprocess.Popen([sys.executable, "-S", "-c", leaks], **pipes) as process:
            process.stdout.readline()
            for _ in range(8):
                process.stdin.write(b"more\n")
                process.stdout.readline()
                call(session, get_resource_metrics, pid=process.pid, seconds=0)
            process.stdin.write(b"\n")
        (memory,) = call(session, analyze_trends, metric="memory").value.series
        ended = call(session, get_resource_metrics, pid=process.pid).value

    assert memory.samples == 8
    assert memory.latest - memory.minimum == pytest.approx(7 * 2**22, rel=0.1)
    assert memory.limit > memory.latest
    assert f"process is down: Process {process.pid} is not running" in ended.summary
