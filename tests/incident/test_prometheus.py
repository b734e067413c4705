"""Against a real Prometheus, which holds an hour of a service that went wrong 20 minutes ago."""

import time
from itertools import accumulate
from urllib.parse import parse_qs

import pytest

from autodebugger.incident.scope import open_incident, with_window
from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, UnreachableError
from tests.support.loki import FakeLoki, answering
from tests.support.outages import diagnosed, opened_run
from tests.support.prometheus import prometheus
from tests.support.signals import asking

END = int(time.time()) - 4 * 3600
ONSET = END - 1200
TIMES = range(END - 3600, END + 1, 15)
WINDOW = {"since": str(END - 3000), "until": str(END)}
MB = 2**20
_DJANGO = ("ajax_requests_total", "requests_unknown_latency_total", "responses_streaming_total",
    "requests_unknown_latency_including_middlewares_total")  # fmt: skip


def counter(before, after):
    """It counts so many in each scrape, before and after the onset."""
    counts = accumulate(after if t > ONSET else before for t in TIMES)
    return list(zip(TIMES, counts, strict=True))


def gauge(value):
    return [(t, value(t)) for t in TIMES]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    bucket = 'http_request_duration_seconds_bucket{{job="shop",handler="/{}",le="{}"}}'.format
    series = {
        bucket("orders", 0.1): counter(150, 0),
        **{bucket("orders", le): counter(150, 150) for le in (2.5, "+Inf")},
        **{bucket("items", le): counter(150, 150) for le in (0.1, 2.5, "+Inf")},
        'http_requests_total{job="shop",code="200"}': counter(300, 225),
        'http_requests_total{job="shop",code="503"}': counter(0, 75),
        'process_resident_memory_bytes{job="shop"}': gauge(
            lambda t: (200 + max(t - ONSET, 0) / 4) * MB
        ),
        'process_resident_memory_bytes{job="mail"}': gauge(lambda t: 90 * MB),
        'process_cpu_seconds_total{job="shop"}': counter(3, 3),
        'shop_allowance_megabytes{job="shop"}': gauge(lambda t: 1000),
        'shop_jobs_todo{job="shop"}': gauge(lambda t: 40 if t > ONSET else 2),
    }
    for job, answered, others in (
        ("django", "responses_total_by_status_total", _DJANGO),
        ("flask", "request_total", ["request_exceptions_total"]),
    ):
        series |= {f'{job}_http_{name}{{job="{job}"}}': counter(0, 3) for name in others}
        for status, counts in ((200, counter(300, 225)), (500, counter(0, 75))):
            series[f'{job}_http_{answered}{{job="{job}",status="{status}"}}'] = counts
    with prometheus(tmp_path_factory.mktemp("prometheus"), series) as settings:
        yield settings | {"prometheus_selector": '{job="shop"}'}


@pytest.mark.slow
def test_latency_rose_on_one_route_at_the_onset(server, tmp_path):
    ask = asking(tmp_path, **server)

    found = ask("get_performance_metrics", **WINDOW)

    changed = {
        (s.metric, s.labels["handler"]): s.trend.change for s in found.series if s.trend.change
    }
    assert changed.keys() == {(f"latency_p{n}", "/orders") for n in (50, 95, 99)}
    p99 = changed["latency_p99", "/orders"]
    assert (p99.before, p99.after) == (pytest.approx(0.099), pytest.approx(2.476))
    assert ONSET <= p99.at.timestamp() <= ONSET + 45
    assert ask("get_performance_metrics", route="/items", **WINDOW).rose == 0


def test_the_error_rate_is_the_share_of_5xx(server, tmp_path):
    (series,) = asking(tmp_path, **server)("get_error_rates", **WINDOW).series

    assert (series.trend.change.before, series.trend.change.after) == (0, pytest.approx(0.25))


@pytest.mark.parametrize("job", ["django", "flask"])
def test_of_a_frameworks_many_counters_that_of_all_answers_is_taken(server, tmp_path, job):
    ask = asking(tmp_path, **server | {"prometheus_selector": f'job="{job}"'})

    latest = {series.metric: series.latest for series in ask("analyze_trends", **WINDOW).series}

    assert latest == pytest.approx({"request_rate": 20, "error_rate": 0.25})


def test_a_name_with_dots_is_quoted_as_version_3_wants_it(tmp_path):
    queries = []

    def respond(request):
        if "label" in request.path:
            return 200, {}, {"data": ["http.server.request.duration_seconds_bucket"]}
        queries.append(parse_qs(request.body.decode())["query"][0])
        return 200, {}, {"data": {"resultType": "matrix", "result": []}}

    with answering(respond) as url:
        ask = asking(tmp_path, prometheus_url=url, prometheus_selector='job="shop"')
        ask("analyze_trends", metric="latency_p99")

    assert 'rate({"http.server.request.duration_seconds_bucket",job="shop"}[' in queries[0]
    assert ', "http.route", ' in queries[0]


def test_a_leak_has_its_rate_and_with_a_mapped_limit_its_time_to_exhaustion(server, tmp_path):
    names = {"memory_limit": "shop_allowance_megabytes * 2^20", "queue": "shop_jobs_todo"}

    found = asking(tmp_path, **server, metric_names=names)("get_resource_metrics", **WINDOW)

    by_name = {series.metric: series for series in found.series}
    assert (found.total, by_name["cpu"].median) == (3, pytest.approx(0.2))
    leak = by_name["memory"].trend.leak
    assert leak.per_second == pytest.approx(MB / 4, rel=0.02)
    assert leak.seconds_to_exhaustion == pytest.approx(2000, rel=0.02)
    assert by_name["queue"].trend.change.after == 40
    assert "disk" in found.missing


def test_trends_are_found_in_any_series_of_the_server(server, tmp_path):
    found = asking(tmp_path, **server)("analyze_trends", metric="shop_jobs_*", **WINDOW)

    assert (found.total, found.rose) == (1, 1)


def test_one_wrong_mapping_is_named_and_the_others_are_read(server, tmp_path):
    ask = asking(tmp_path, **server, metric_names={"threads": "sum("})

    found = ask("get_resource_metrics", **WINDOW)

    assert (found.leaking, found.sources[0].state) == (1, "partial")
    assert "threads: Prometheus" in found.summary and "parse error" in found.summary


def test_a_rate_that_spans_one_scrape_names_the_setting_to_raise(server, tmp_path):
    found = asking(tmp_path, **server, prometheus_rate_seconds=5)(
        "get_performance_metrics", **WINDOW
    )

    assert (found.total, "raise prometheus_rate_seconds" in found.summary) == (0, True)


def test_a_query_at_an_instant_gives_vectors_scalars_or_nothing(server, tmp_path):
    def values(query):
        found = asking(tmp_path, **server)("query_prometheus", query=query, until=str(END))
        return sorted(series.latest for series in found.series)

    assert values("process_resident_memory_bytes / 2^20") == [90, 500]
    assert values("1 + 1") == [2]
    assert values("unicorns") == values("0 / 0") == []


def test_a_range_of_more_points_than_the_server_gives_at_once_is_paged(server, tmp_path):
    ask = asking(tmp_path, **server)

    (series,) = ask("query_prometheus", query="shop_jobs_todo", step=0.25, **WINDOW).series

    assert (series.samples, series.last.timestamp()) == (12_001, END)
    with pytest.raises(InputError, match="longer step"):
        ask("query_prometheus", query="shop_jobs_todo", step=0.001, **WINDOW)


@pytest.mark.parametrize(
    ("change", "query", "error", "said"),
    [
        ({}, "rate(up)", InputError, "refused the query with 400: .*expected type range vector"),
        ({}, '"text"', InputError, "gives a text"),
        ({"prometheus_password": "guess"}, "up", UnreachableError, "refused the credentials"),
        ({"source_ca_file": None}, "up", UnreachableError, "CERTIFICATE.*source_ca_file"),
    ],
)
def test_a_failure_gives_its_reason(server, tmp_path, change, query, error, said):
    with pytest.raises(error, match=said):
        asking(tmp_path, **server | change)("query_prometheus", query=query)


@pytest.mark.slow
def test_an_incident_is_explained_from_prometheus_and_loki_alone(server, tmp_path):
    loki, text = FakeLoki(), "/orders is slow and gives 503s"
    for t in TIMES:
        loki.push({"app": "shop"}, t * 10**9, f'level=info msg="Served order {t}"')
        if t > ONSET:
            loki.push({"app": "shop"}, t * 10**9 + 1, 'level=error msg="deadlock detected"')

    with answering(loki) as url:
        settings = Settings(**server, loki_url=url, loki_selector='{app="shop"}')
        opened = with_window(open_incident(tmp_path), settings, text, **WINDOW)
        result = diagnosed(opened_run(tmp_path, text, opened, settings))

    assert {s.source: s.state for s in result.incident.sources} == {
        "loki": "ok",
        "prometheus": "ok",
    }
    assert result.root_cause.kind == "locks"
    assert any("latency" in symptom for symptom in result.incident.symptoms)
