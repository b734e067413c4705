"""The server. It ends when its standard input does."""

import json
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from orders import api, telemetry
from orders.config import config
from orders.database import Pool, migrate

log = logging.getLogger("orders.server")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        began = time.perf_counter()
        try:
            status, body = self.route()
        except Exception:
            log.exception("Request failed")
            status, body = 500, {"error": "Something went wrong"}
        ms = (time.perf_counter() - began) * 1000
        telemetry.answers.append((time.time(), status, ms))
        log.info("method=GET path=%s status=%d duration_ms=%.1f", self.path, status, ms)
        with suppress(ConnectionError):
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def route(self):
        for prefix, view in (("/orders?customer=", api.list_orders), ("/orders/", api.show_order)):
            if (number := self.path.removeprefix(prefix)).isdecimal():
                return view(pool, int(number))
        return 404, {"error": "No such page"}


class Server(ThreadingHTTPServer):
    request_queue_size = 64


telemetry.start_log()
migrate(os.environ["DATABASE_URL"])
pool = Pool()
server = Server(("127.0.0.1", config.getint("server", "port")), Handler)
log.info("Started release %s on port %d", os.environ.get("RELEASE", "dev"), server.server_port)
threading.Thread(target=server.serve_forever, daemon=True).start()
threading.Thread(target=telemetry.export_metrics, args=[pool], daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
os._exit(0)
