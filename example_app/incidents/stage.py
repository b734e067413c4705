"""Make an incident happen: deploy the orders service, send it traffic, and let it misbehave.

Prints one line of JSON when that is done. What the service depends on stays up until standard
input ends.
"""

import argparse
import json
import os
import random
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from string import Template

from releases import RELEASES

HERE = Path(__file__).parent
HOST = "127.0.0.1"
CLIENTS, RUSHING_CLIENTS = 3, 9
SLOW_SECONDS = 0.2
PACE = 0.2
"""The seconds from one request of a client to its next."""
LEAST_REQUESTS = 5
"""Of each client in each step, however slow the machine is."""


class Shipping(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(self.server.seconds)
        with suppress(ConnectionError):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(b'{"cents": 495}')


class ShippingServer(ThreadingHTTPServer):
    request_queue_size = 64


def items_to_scan():
    """So many that a page without its index takes `SLOW_SECONDS`, however fast this machine is."""
    rows, scans_a_page = 20_000, 50
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE items (order_id INTEGER, cents INTEGER)")
        database.executemany("INSERT INTO items VALUES (?, 1)", zip(range(rows)))
        began = time.thread_time()
        for _ in range(scans_a_page):
            database.execute("SELECT SUM(cents) FROM items WHERE order_id = 1").fetchall()
        return round(rows * SLOW_SECONDS / max(time.thread_time() - began, 0.005))


class Stage:
    def __init__(self, repo, seed, databases, shipping_seconds):
        self.repo, self.seed, self.random = repo, seed, random.Random(seed)
        self.databases = dict(zip(("production", "staging"), databases, strict=True))
        self.service = None
        shipping = ShippingServer((HOST, 0), Shipping)
        shipping.seconds = shipping_seconds
        threading.Thread(target=shipping.serve_forever, daemon=True).start()
        # The kernel accepts connections for it, and nothing ever reads them.
        self.gateway = socket.create_server((HOST, 0), backlog=128)
        self.values = {
            "shipping": f"http://{HOST}:{shipping.server_port}",
            "gateway": f"http://{HOST}:{self.gateway.getsockname()[1]}",
            "items": items_to_scan(),
            "pool_size": self.vary(8, 6, 10, 12),
            "log_format": self.vary("text", "json", "logfmt"),
            "utc_offset": self.vary(0, -8, 1, 5.5),
            "metric_names": self.vary("short", "long"),
        }

    def vary(self, usual, *others):
        return self.random.choice([usual, *others]) if self.seed else usual

    def open(self):
        for source in (HERE / "service").rglob("*"):
            if source.is_file() and "__pycache__" not in source.parts:
                name = source.relative_to(HERE / "service")
                self.edit(name, "", source.read_text(encoding="utf-8"))
        (self.repo / "var").mkdir()
        self.git("init", "--quiet", "--template=")
        self.commit("Add the orders service", days_ago=9)
        # Staging stays at this first release.
        migrate = "import sys, orders.database as d; d.migrate(sys.argv[1])"
        staging = [sys.executable, "-B", "-c", migrate, self.databases["staging"]]
        with subprocess.Popen(staging, cwd=self.repo):
            self.start()

    def edit(self, name, old, new):
        path = self.repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        old, new = (Template(text).safe_substitute(self.values) for text in (old, new))
        text = path.read_text(encoding="utf-8").replace(old, new, 1) if old else new
        path.write_text(text, encoding="utf-8")

    def git(self, *words, **variables):
        who = ["-c", "user.name=Auto Debugger demo", "-c", "user.email=demo@example.com"]
        plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        plain |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **variables}
        return subprocess.check_output(["git", *who, *words], cwd=self.repo, env=plain, text=True)

    def commit(self, subject, days_ago=0):
        at = f"{int(time.time()) - days_ago * 86400} +0000"
        self.git("add", "--all")
        self.git("commit", "--quiet", "-m", subject, GIT_AUTHOR_DATE=at, GIT_COMMITTER_DATE=at)

    def start(self):
        release = self.git("rev-parse", "--short=10", "HEAD").strip()
        self.stop()
        self.service = subprocess.Popen(
            [sys.executable, "-B", "-m", "orders"],
            cwd=self.repo,
            env={**os.environ, "DATABASE_URL": self.databases["production"], "RELEASE": release},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not (port := self.service.stdout.readline()):
            sys.exit("The orders service did not start.")
        self.port = int(port)

    def stop(self):
        if self.service:
            self.service.communicate()

    def play(self, step):
        match step.split():
            case ["deploy", name]:
                subject, edits = RELEASES[name]
                for edit in edits:
                    self.edit(*edit)
                self.commit(subject)
                self.start()
            case ["crawler"]:
                self.traffic(CLIENTS, crawler=True)
            case ["rush"]:
                self.traffic(RUSHING_CLIENTS + CLIENTS)
            case _:
                self.traffic(CLIENTS)

    def traffic(self, clients, crawler=False):
        until = time.monotonic() + self.vary(1.5, 1.8, 2.2)

        def browse(number):
            time.sleep(PACE * number / clients)
            for sent in count():
                if (now := time.monotonic()) > until and sent >= LEAST_REQUESTS:
                    return
                page = self.random.randrange(1, 80)
                self.get(f"/orders/{page}" if number % 3 else f"/orders?customer={page}")
                time.sleep(max(now + PACE - time.monotonic(), 0))

        threads = [threading.Thread(target=browse, args=[n]) for n in range(clients)]
        for thread in threads:
            thread.start()
        for n in range(self.values["pool_size"] * crawler):
            self.get(f"/orders/{900_000 + n}")
            time.sleep(0.8 / self.values["pool_size"])
        for thread in threads:
            thread.join()

    def get(self, path):
        with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, self.port)) as client:
            client.request("GET", path)
            client.getresponse().read()

    def settings(self):
        """What the service's team would have told the debugger."""
        return {
            "databases": self.databases,
            "http_hosts": [self.values[n].removeprefix("http://") for n in ("shipping", "gateway")],
            "allowed_tools": ["run_db_explain"],
        }


def main():
    listed = json.loads((HERE / "scenarios.json").read_bytes())["scenarios"]
    scenarios = {scenario["name"]: scenario for scenario in listed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("repo", type=Path, help="an empty folder")
    parser.add_argument("--seed", type=int, default=0, help="varies formats, sizes and timing")
    parser.add_argument("--databases", nargs=2, metavar="URL", help="two empty ones")
    given = parser.parse_args()
    repo, scenario = given.repo.resolve(), scenarios[given.scenario]
    files = [f"sqlite:///{repo / 'var' / name}.db" for name in ("production", "staging")]
    stage = Stage(
        repo, given.seed, given.databases or files, scenario.get("shipping_seconds", 0.04)
    )
    stage.open()
    for step in scenario["steps"]:
        stage.play(step)
    stage.stop()
    told = {
        "text": scenario["text"],
        "files": [str(repo / "var" / name) for name in ("orders.log", "metrics.csv")],
        "documents": [str(repo / "runbooks")],
        "settings": stage.settings(),
    }
    print(json.dumps(told), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
