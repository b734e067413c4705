import json
import ssl
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from autodebugger.incident.diagnostics.http_get import MAX_BYTES, is_configured
from autodebugger.support.errors import InputError, RefusedError
from tests.support.echo import echo_service, seen_by
from tests.support.gate import Operator
from tests.support.outside import self_signed
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    with echo_service(tmp_path_factory.mktemp("ours")) as server:
        yield server


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    with echo_service(tmp_path_factory.mktemp("other")) as server:
        yield server


def host(server):
    return f"127.0.0.1:{server.port}"


@pytest.fixture
def operator(tmp_path, ours):
    return Operator(tmp_path, http_hosts=[host(ours)])


@pytest.mark.slow
def test_a_hosts_headers_go_to_it_alone_and_are_not_stored(tmp_path, ours, other):
    headers = {host(ours): {"Authorization": "Bearer 5d41402abc4b2a76", "X-Team": "shop"}}
    operator = Operator(tmp_path, http_hosts=[host(ours), host(other)], http_headers=headers)
    direct = operator("http_get", url=f"{ours.url}/health")
    onward = operator("http_get", url=f"{ours.url}/redirect?{other.url}/moved")

    assert (direct["status"], json.loads(direct["body"])["headers"]["X-Team"]) == (200, "shop")
    assert json.loads(onward["body"])["path"] == "/moved"
    assert "X-Team" not in onward["body"]
    assert "5d41402abc4b2a76" not in f"{direct} {operator.audit}"
    assert operator.questions == []


def test_a_host_that_is_not_configured_gets_nothing_even_by_a_redirect(operator, ours, other):
    for url in (f"{other.url}/direct", f"http://{host(ours)}@{host(other)}/direct"):
        with pytest.raises(RefusedError):
            operator("http_get", url=url)
    stopped = operator("http_get", url=f"{ours.url}/redirect?{other.url}/direct")

    assert (stopped["status"], stopped["headers"]["location"]) == (307, f"{other.url}/direct")
    assert "not followed" in stopped["detail"]
    assert "GET /direct" not in seen_by(other)


def test_redirects_end(operator, ours):
    assert "5 before" in operator("http_get", url=ours.url + "/redirect?" * 9)["detail"]


@pytest.mark.parametrize(
    ("path", "timeout", "failure"),
    [("/hang", 0.3, "timeout"), ("/endless", 0.3, "timeout"), ("/reset", None, "broken")],
)
def test_no_whole_answer_is_a_result_that_names_the_host(operator, ours, path, timeout, failure):
    got = operator("http_get", url=ours.url + path, timeout=timeout)
    assert (got["status"], got["failure"]) == (None, failure)
    assert host(ours) in got["detail"]


def test_a_closed_port_is_a_result(tmp_path):
    operator = Operator(tmp_path, http_hosts=["127.0.0.1"])
    assert operator("http_get", url=f"http://127.0.0.1:{free_port()}")["failure"] == "refused"


def test_a_certificate_is_checked(tmp_path, monkeypatch):
    key, certificate = self_signed(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    operator = Operator(tmp_path, http_hosts=["127.0.0.1"])
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/"
        unknown = operator("http_get", url=url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        trusted = operator("http_get", url=url)
        server.shutdown()
    assert (unknown["failure"], trusted["status"]) == ("tls", 200)


def test_a_body_is_decoded_and_bounded(operator, ours):
    large = f"{ours.url}/gzip?{3 * MAX_BYTES}"
    concise = operator("http_get", url=large)
    detailed = operator("http_get", url=large, response_format="detailed")

    assert (len(concise["body"]), concise["truncated"]) == (2000, True)
    assert (len(detailed["body"]), detailed["truncated"]) == (MAX_BYTES, True)
    assert operator("http_get", url=f"{ours.url}/latin?latin-1")["body"] == "café"


@pytest.mark.parametrize("url", ["file:///scratch", "shop/health", "http://", "http://a:x"])
def test_what_is_no_http_url_is_named(operator, url):
    with pytest.raises(InputError, match="URL"):
        operator("http_get", url=url)


@pytest.mark.parametrize(
    ("url", "covered"),
    [
        ("https://API.shop.test:8443/a", True),
        ("https://pay.test/", True),
        ("http://[::1]:81/", True),
        ("http://pay.test/", False),
        ("https://shop.test/", False),
        ("https://workshop.test/", False),
        ("https://a.shop.test.other.test/", False),
        ("https://other.test/#.shop.test", False),
    ],
)
def test_hosts_match_by_whole_name_and_port(url, covered):
    assert is_configured(url, ["*.shop.test", "pay.test:443", "[::1]:81"]) is covered
