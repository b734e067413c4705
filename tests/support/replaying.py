"""A service whose one view is a test's own code, and replicas that replay a capture of it."""

import gzip
import json
import ssl
import textwrap
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from autodebugger.problem.exchange import Request
from tests.support.repos import make_repo
from tests.support.shop import snapshot_of

COMMAND = ["{python}", "app.py", "{port}"]
# `/name?a=1` answers with what `views.name(a="1")` returns, or with the type of what it raises.
APP = """
import asyncio, inspect, json, sys
from urllib.parse import parse_qsl
from wsgiref.simple_server import make_server

import views

def app(environ, start_response):
    view = getattr(views, environ["PATH_INFO"][1:], None)
    try:
        result = view and view(**dict(parse_qsl(environ["QUERY_STRING"])))
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    except Exception as error:
        start_response("500 Error", [])
        return [repr(error).encode()]
    start_response("200 OK", [])
    return [json.dumps(result).encode()]

if __name__ == "__main__":
    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""


def make_service(folder, views):
    return make_repo(folder / "service", {"app.py": APP, "views.py": textwrap.dedent(views)})


@contextmanager
def replaying(repo, replay, command=COMMAND, **options):
    with snapshot_of(repo, command, **options) as snapshot:
        yield replace(snapshot, origin=replace(snapshot.origin, replay=replay))


def returned(replica, path):
    response = replica.send(Request("GET", path))
    assert response.status == 200, (response, replica.output())
    return json.loads(response.text)


class _Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.calls.append(f"{self.command} {self.path}")
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        case, status, headers = self.path[1:].partition("?")[0], 200, {"X-Plan": "gold"}
        body = sent or b'{"status": "open"}'
        if case in ("slow", "hang-up"):
            self.close_connection = True
            self.rfile.read(case == "slow")  # Until the client gives up.
            return
        if case == "gzip":
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        elif case == "moved":
            status, headers["Location"] = 302, "/plain"
        elif case == "busy":
            status = 503
        if case == "chunks":
            body, headers["Transfer-Encoding"] = b"1\r\na\r\n1\r\nb\r\n0\r\n\r\n", "chunked"
        else:
            headers["Content-Length"] = len(body)
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_POST = do_HEAD = do_GET


@contextmanager
def upstream(key_and_certificate=None):
    """An API that echoes a body, and fails as its path says. `calls` lists what has reached it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Upstream) as server:
        server.calls, server.handle_error = [], lambda *_: None
        server.url = f"http{'s' if key_and_certificate else ''}://127.0.0.1:{server.server_port}"
        if key_and_certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*reversed(key_and_certificate))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
