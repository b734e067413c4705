"""Each HTTP client against a real server."""

import gzip
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.recorded import service, shown

pytestmark = pytest.mark.slow

ANSWER = b'{"rate": 1.25, "access_token": "from-upstream"}'
LARGE = b"0123456789" * 200_000


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(201, ANSWER)

    def do_GET(self):
        if self.path == "/moved":
            self.answer(302, b"", Location="/chunks")
        elif self.path == "/zipped":
            self.answer(200, gzip.compress(ANSWER), **{"Content-Encoding": "gzip"})
        elif self.path == "/large":
            self.answer(200, LARGE)
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            self.wfile.write(b"3\r\none\r\n6\r\n\r\ntwo\n\r\n0\r\n\r\n")

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


CLIENTS = {
    "requests": """
        import requests

        session = requests.Session()

        def call(method, url, body=None, headers=None):
            return session.request(method, url, data=body, headers=headers).content

        def peek(url):
            with session.get(url, stream=True) as response:
                return response.raw.read(10)
    """,
    "urllib": """
        from urllib.request import Request, urlopen

        def call(method, url, body=None, headers=None):
            return urlopen(Request(url, body, headers or {}, method=method)).read()

        def peek(url):
            with urlopen(url) as response:
                return response.read(10)
    """,
    "httpx": """
        import httpx

        session = httpx.Client(follow_redirects=True, verify=False)

        def call(method, url, body=None, headers=None):
            return session.request(method, url, content=body, headers=headers).content

        def peek(url):
            with session.stream("GET", url) as response:
                return next(response.iter_bytes(10))
    """,
    "httpx-async": """
        import httpx

        async def call(method, url, body=None, headers=None):
            async with httpx.AsyncClient(follow_redirects=True, verify=False) as session:
                return (await session.request(method, url, content=body, headers=headers)).content

        async def peek(url):
            async with httpx.AsyncClient(verify=False) as c, c.stream("GET", url) as response:
                return await anext(response.aiter_bytes(10))
    """,
    "aiohttp": """
        import aiohttp

        async def call(method, url, body=None, headers=None):
            async with aiohttp.ClientSession() as session:
                return await (await session.request(method, url, data=body, headers=headers)).read()

        async def peek(url):
            async with aiohttp.ClientSession() as session, session.get(url) as response:
                return await response.content.readexactly(10)
    """,
}


@pytest.fixture(params=CLIENTS)
def app(request, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fails = """
        import inspect

        async def fails(url):
            try:
                result = call("POST", url, b"sent")
                await result if inspect.iscoroutine(result) else result
            except Exception as error:
                return error
    """
    with service(tmp_path, CLIENTS[request.param] + fails) as running:
        yield running


def test_an_exchange_is_recorded_once_redacted_and_exactly(app, url):
    sent, headers = b'{"password": "hunter2", "n": 1}', {"Authorization": "Bearer s3cr3t-t0ken"}
    body, recording = app.record("call", "POST", f"{url}/pay?api_key=k3y-k3y&n=1", sent, headers)
    (call,) = recording.outgoing
    assert (body, call.method, call.status, call.error) == (ANSWER, "POST", 201, "")
    assert call.url == f"{url}/pay?api_key=[redacted]&n=1"
    assert ("Authorization", "[redacted]") in call.headers
    assert call.body == '{"password": "[redacted]", "n": 1}'
    assert call.answer_body == '{"rate": 1.25, "access_token": "[redacted]"}'
    assert app.line_of(call).startswith("return") and call.function == "call"
    exact = call.exact
    assert (exact.body, exact.answer_body, exact.complete) == (sent, ANSWER, True)
    assert exact.url.endswith("k3y-k3y&n=1") and exact.reason == "Created"
    assert not any(word in shown(recording) for word in ("hunter2", "s3cr3t", "k3y", "upstream"))


def test_a_redirect_is_two_calls_and_chunks_are_joined(app, url):
    body, recording = app.record("call", "GET", f"{url}/moved")
    moved, chunks = recording.outgoing
    assert (moved.status, moved.exact.complete, chunks.url) == (302, True, f"{url}/chunks")
    assert body == chunks.exact.answer_body == b"one\r\ntwo\n" and chunks.exact.complete
    assert "Transfer-Encoding" not in dict(chunks.exact.answer_headers)


def test_a_compressed_answer_is_shown_plain_and_agrees_with_its_headers(app, url):
    (call,) = app.record("call", "GET", f"{url}/zipped")[1].outgoing
    assert call.answer_body.startswith('{"rate": 1.25')
    zipped = "Content-Encoding" in dict(call.exact.answer_headers)
    assert (gzip.decompress if zipped else bytes)(call.exact.answer_body) == ANSWER


def test_a_large_answer_is_kept_whole_but_never_read_ahead(app, url):
    body, recording = app.record("call", "GET", f"{url}/large")
    (call,) = recording.outgoing
    assert body == call.exact.answer_body == LARGE and len(call.answer_body) == 8001
    start, recording = app.record("peek", f"{url}/large")
    (call,) = recording.outgoing
    assert start == LARGE[:10] and not call.exact.complete
    assert 10 <= len(call.exact.answer_body) < len(LARGE)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refused_connection_is_a_call_with_an_error(app, scheme):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}/pay"
        error, recording = app.record("fails", url)
    (call,) = recording.outgoing
    assert error is not None and "Connect" in call.error.partition(":")[0]
    assert (call.status, call.exact.url, call.exact.complete) == (None, url, False)
    assert call.exact.body in (b"sent", None)
