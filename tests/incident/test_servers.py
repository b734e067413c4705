"""What goes wrong alike with Prometheus, Loki and Elasticsearch."""

import socket
import threading

import pytest
from pydantic import ValidationError

from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, UnreachableError
from tests.support.loki import answering
from tests.support.repos import write_files
from tests.support.signals import asking

SYSTEMS = ("prometheus", "loki", "elasticsearch")
EMPTY = {"status": "success", "data": {"resultType": "vector", "result": []}}


def query(folder, system, url, **settings):
    return asking(folder, **{f"{system}_url": url}, **settings)(f"query_{system}", query="up")


def test_each_source_that_is_down_is_named_and_the_others_answer(tmp_path):
    files = {"app.log": "ERROR:shop:boom\n", "m.csv": "time,rss\n1772366400,5\n"}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        ask = asking(
            write_files(tmp_path, files),
            **{f"{system}_url": f"http://me:hunter2@{address}" for system in SYSTEMS},
            loki_selector='{app="shop"}',
            log_files=["app.log", "gone.log"],
            metric_files=["m.csv"],
        )
        logs, metrics = ask("get_error_logs"), ask("get_resource_metrics")
        alone = ask("search_logs", query="boom", sources=["loki"])

    assert (logs.total, metrics.total, alone.total) == (1, 1, None)
    assert [source.source for source in logs.down] == ["gone.log", "loki", "elasticsearch"]
    assert f"prometheus is down: Prometheus at http://{address} cannot be" in metrics.summary
    assert "hunter2" not in logs.summary + metrics.summary


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_server_that_hangs_is_given_up_on(tmp_path, system):
    done = threading.Event()
    with answering(lambda request: done.wait() and (200, {}, EMPTY)) as url:
        try:
            with pytest.raises(UnreachableError, match=r"did not answer in 0\.1 s"):
                query(tmp_path, system, url, source_timeout=0.1)
        finally:
            done.set()


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, {}, "<html>Sign in</html>"), "login page"),
        ((200, {}, {"data": [], "hits": 3}), "not one of that system's API"),
        ((302, {"Location": "/login"}, ""), "redirects to /login"),
        ((300, {}, "Choose"), "answered 300: Choose"),
        ((500, {}, "oh\x1b[2J no"), r"answered 500: oh\\x1b\[2J no"),
        ((503, {"Retry-After": "0"}, {"error": "query timed out"}), "503: query timed out"),
    ],
)
def test_a_strange_answer_is_explained(tmp_path, system, answer, said):
    with answering(lambda request: answer) as url, pytest.raises(UnreachableError, match=said):
        query(tmp_path, system, url)


def test_a_busy_server_is_asked_again_under_its_prefix_and_its_warnings_are_shown(tmp_path):
    answers = [
        (429, {"Retry-After": "0"}, ""),
        (200, {}, EMPTY | {"warnings": ["A store is away."]}),
    ]
    paths = []

    with answering(lambda request: paths.append(request.path) or answers.pop(0)) as url:
        found = query(tmp_path, "prometheus", f"{url}/prom/")

    assert paths == ["/prom/api/v1/query"] * 2
    assert "A store is away." in found.summary


def test_an_index_of_another_cluster_keeps_that_clusters_name(tmp_path):
    answer, paths = {"hits": {"total": 0, "hits": []}, "_shards": {"total": 1}}, []

    with answering(lambda request: paths.append(request.path) or (200, {}, answer)) as url:
        query(tmp_path, "elasticsearch", url, elasticsearch_index="eu:logs-*")

    assert paths == ["/eu:logs-*/_search"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_system_that_is_not_set_up_names_its_variable(tmp_path, system):
    with pytest.raises(InputError, match=f"AD_{system.upper()}_URL"):
        query(tmp_path, system, None)


@pytest.mark.parametrize(
    "setting",
    [
        {"loki_url": "localhost:3100"},
        {"loki_url": "http://localhost:port"},
        {"prometheus_url": "http://localhost:9090/graph?g0.expr=up"},
        {"log_timezone": "Paris"},
        {"log_timezone": "../etc/passwd"},
    ],
)
def test_a_wrong_setting_is_refused_at_once(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        Settings(**setting)
