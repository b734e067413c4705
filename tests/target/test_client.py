import re
import shutil
import subprocess

import pytest

from autodebugger.problem.curl import parse_curl, read_own_file
from autodebugger.problem.exchange import Request
from autodebugger.target import client
from autodebugger.target.client import send
from tests.support.echo import echo_service, seen_by
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    with echo_service(tmp_path_factory.mktemp("echo")) as server:
        yield server


def get(server, path, **options):
    return send(server.url, Request("GET", path), **options)


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "PROPFIND"])
def test_any_method_goes_out_with_its_headers_and_bytes(echo, method):
    headers = (("Cookie", "a=1; b=2"), ("Host", "shop.test"), ("Content-Length", "999"))
    got = send(echo.url, Request(method, "/a%2Fb?q=%C3%A9+x", headers, b"\x00\xff")).content()
    assert (got["method"], got["path"], got["body"]) == (method, "/a%2Fb?q=%C3%A9+x", "\x00\xff")
    assert got["headers"] == {**dict(headers), "Content-Length": "2", "Connection": "close"}


@pytest.mark.parametrize("path", ["/a/../b", "//twice", "/a?", "/%7e;v=1"])
def test_the_path_is_not_tidied(echo, path):
    assert get(echo, path).content()["path"] == path


def test_no_redirect_proxy_or_cookie_takes_effect(echo, tmp_path, monkeypatch):
    with echo_service(tmp_path) as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        client._transport.cache_clear()
        assert get(echo, f"/redirect?{other.url}/elsewhere").status == 307
        assert "Cookie" not in get(echo, "/").content()["headers"]
        assert seen_by(other) == []


@pytest.mark.parametrize("path", ["/hang", "/endless"])
def test_an_answer_that_never_ends_times_out(echo, path):
    assert client.timed_out(get(echo, path, timeout=0.3))


def test_a_reset_and_a_closed_port_give_the_reason(echo):
    reset = get(echo, "/reset")
    assert (reset.status, client.was_refused(reset)) == (0, False) and "broke" in reset.text
    assert client.was_refused(send(f"http://127.0.0.1:{free_port()}", Request("GET", "/")))


def test_the_body_is_decoded_and_bounded(echo):
    assert get(echo, "/latin?latin-1").text == "café"
    assert get(echo, "/latin?nonsense").text == get(echo, "/latin?utf-8").text == "caf\\xe9"
    assert get(echo, "/gzip?3").text == "xxx"
    huge = get(echo, f"/gzip?{client.MAX_BODY_BYTES + 1}").text
    assert huge == "x" * client.MAX_BODY_BYTES + "\n[cut at 16 MB]"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("bash")), reason="needs curl")
@pytest.mark.parametrize(
    "options",
    [
        "-d a=1 -d 'b=x y' -XPUT",
        "-G -d a=1 -d b=2",
        "--data-urlencode 'q=a&b é' --data-urlencode =x/y --data-urlencode n@body.txt",
        "-d @body.txt",
        "--data-binary @body.txt -H 'Content-Type: text/plain'",
        r"--data-raw $'it\'s\u0021\r\n\xe9\101' -b 'a=1; b=2'",
        r"""--json "{\"a\": \"\$1 \\\\ \n\"}" -u ann:pw""",
        "-u a:b -H 'Authorization: Bearer x' -A last -r 0-9 -e '/from;auto'",
        "-d a -H 'Content-Type:' -H 'User-Agent: mine' -H @headers.txt",
        "--url-query 'q=a b' --url-query +r=%2F -d x --max-redirs 1",
        "-sSL -X delete -X DELETE -e /from -H 'X-Empty;' -d ''",
    ],
)
def test_sends_what_curl_itself_sends(echo, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "body.txt").write_bytes(b"one\r\ntwo\n")
    (tmp_path / "headers.txt").write_bytes(b"X-A: 1\r\n\r\nX-B: 2\r\n")
    command = f"curl '{echo.url}/p?x=1' -A test {options}"
    done = subprocess.run(
        ["bash", "-c", f"{command} --noproxy '*'"], capture_output=True, text=True, check=True
    )
    answers = [
        client.Response(200, done.stdout).content(),
        send(*parse_curl(command, read=read_own_file)).content(),
    ]
    for answer in answers:
        for name in ("Connection", "Accept"):
            answer["headers"].pop(name, None)
        answer["headers"].setdefault("Content-Length", "0")
        answer["path"] = re.sub("%..", lambda escape: escape[0].upper(), answer["path"])
    assert answers[0] == answers[1]
