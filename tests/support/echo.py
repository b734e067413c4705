"""A service that answers with the request that it got, and misbehaves on demand."""

import json
from contextlib import contextmanager

from autodebugger.problem.exchange import Request
from autodebugger.target.client import send
from tests.support.repos import make_repo
from tests.support.servers import serve

SOURCE = """
    import gzip, json, sys, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    seen = []


    class Echo(BaseHTTPRequestHandler):
        def __getattr__(self, name):
            if name.startswith("do_"):
                return self.respond
            raise AttributeError(name)

        def log_message(self, *_):
            pass

        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path, _, query = self.path.partition("?")
            target = self.requestline.split()[1]
            if path != "/seen":
                seen.append(f"{self.command} {target}")
            if path == "/seen":
                self.reply(json.dumps(seen).encode())
            elif path == "/hang":
                time.sleep(600)
            elif path == "/redirect":
                self.reply(b"", 307, {"Location": query, "Set-Cookie": "session=s3cr3t-4bcdef"})
            elif path == "/latin":
                self.reply(b"caf\\xe9", 200, {"Content-Type": "text/plain; charset=" + query})
            elif path == "/gzip":
                self.reply(gzip.compress(b"x" * int(query)), 200, {"Content-Encoding": "gzip"})
            elif path == "/endless":
                self.reply(b"")
                while True:
                    self.wfile.write(b".")
                    time.sleep(0.05)
            elif path != "/reset":
                got = {"method": self.command, "path": target, "body": body.decode("latin-1")}
                self.reply(json.dumps({**got, "headers": dict(self.headers)}).encode())

        def reply(self, body, status=200, headers={}):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Echo).serve_forever()
"""


@contextmanager
def echo_service(folder, *, runtime=False):
    """Gives the server, and its repo is `folder`."""
    make_repo(folder, {"echo.py": SOURCE})
    with serve(folder, ["{python}", "echo.py", "{port}"], runtime=runtime) as server:
        yield server


def seen_by(server):
    """The requests that the service has had so far."""
    return json.loads(send(server.url, Request("GET", "/seen")).text)
