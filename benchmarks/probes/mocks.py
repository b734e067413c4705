"""The other ends that the peers expect, on loopback: Datadog's agent, and an editor for debugpy."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


class _Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"endpoints": ["/debugger/v2/input", "/debugger/v1/diagnostics"]})
        with suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def datadog_agent():
    """Yields the variables that point ddtrace at it, and switch off all but its probes."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), _Agent) as server,
        socket.socket(type=socket.SOCK_DGRAM) as statsd,
    ):
        statsd.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        off = [
            "INSTRUMENTATION_TELEMETRY",
            "REMOTE_CONFIGURATION",
            "TRACE",
            "CRASHTRACKING",
            "SYMBOL_DATABASE_UPLOAD",
            "CODE_ORIGIN_FOR_SPANS",
        ]
        try:
            yield {
                "DD_TRACE_AGENT_URL": f"http://127.0.0.1:{server.server_port}",
                "DD_DOGSTATSD_URL": f"udp://127.0.0.1:{statsd.getsockname()[1]}",
                "DD_DYNAMIC_INSTRUMENTATION_UPLOAD_INTERVAL_SECONDS": "3600",
                **{f"DD_{product}_ENABLED": "false" for product in off},
            }
        finally:
            server.shutdown()


class Editor:
    """A client of the Debug Adapter Protocol that sets one logpoint and counts its messages."""

    def __init__(self, connection, path, line, condition):
        self.messages = 0
        self._connection = connection
        self._numbers = count(1)
        self._configured = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()
        message = "hit {number} {booking} {rooms} {guest} {note} {nights}"
        logpoint = {"line": line, "logMessage": message, "condition": condition}
        self._ask("initialize", adapterID="benchmark", linesStartAt1=True, pathFormat="path")
        self._ask("attach", justMyCode=True)
        self._ask("setBreakpoints", source={"path": str(path)}, breakpoints=[logpoint])
        self._ask("configurationDone")
        assert self._configured.wait(60), "debugpy did not take the logpoint"

    def _ask(self, command, **arguments):
        request = {"seq": next(self._numbers), "type": "request", "command": command}
        body = json.dumps({**request, "arguments": arguments}).encode()
        self._connection.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def _listen(self):
        with suppress(OSError), self._connection.makefile("rb") as stream:
            while header := stream.readline():
                stream.readline()
                message = json.loads(stream.read(int(header.split(b":")[1])))
                if message.get("command") == "configurationDone":
                    self._configured.set()
                elif message.get("event") == "output":
                    self.messages += message["body"]["output"].startswith("hit ")
