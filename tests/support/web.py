"""The web server in this process, and a browser that minds its console and its requests."""

import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import httpx

from autodebugger.cli.web_server import open_manager
from autodebugger.journal.facts import RunStarted
from autodebugger.journal.log import Journal
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.journal.store import MemoryStore
from autodebugger.session.run import new_run_id
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.redaction import Redactor
from autodebugger.web.assets import assets
from autodebugger.web.server import listen, make_server
from tests.support.outside import give_up, need_server
from tests.support.servers import wait_for

TOKEN = "token-of-the-tests"
BEARER = {"authorization": f"Bearer {TOKEN}"}
PATIENCE = 300


def client(url):
    return httpx.Client(base_url=f"{url}/api", headers=BEARER, timeout=PATIENCE, trust_env=False)


@contextmanager
def web_server(repo, max_runs=3):
    """Yields its address."""
    manager = open_manager(Settings(), repo, max_runs)
    server = make_server(manager, TOKEN)
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
            manager.close()


def need_cytoscape():
    if "cytoscape.LICENSE.txt" not in assets():
        give_up("The build could not download Cytoscape; set NPM_CONFIG_REGISTRY and install again")


def long_run(repo, length):
    """Store a run of calls, results and remarks in one transaction. Returns its id."""
    journal = Journal(MemoryStore(), new_run_id(), Redactor())
    first = journal.record(RunStarted(command="debug", repo=str(repo), objective="Long"), "Lead")
    events = [first]
    for n in range(2, length + 1):
        kind, payload = (
            ("tool_result", {"tool": "read_source", "output": {"text": "x = 1\n" * 40}, "ms": 3}),
            ("progress", {"text": f"Remark {n} on `shop/prices.py`."}),
            ("tool_call", {"tool": "read_source", "plugin": "Source", "arguments": {"line": n}}),
        )[n % 3]
        own = {"id": f"e{n}", "logical_seq": n, "causal_parent_ids": (f"e{n - 1}",)}
        events.append(first.model_copy(update={**own, "event_type": kind, "payload": payload}))
    with closing(SqliteStore(Workspace.of(repo).create().journal)) as store:
        assert store.receive(events)
    return first.run_id


def frames(lines):
    """Each server-sent event as (its id or its name, its data)."""
    fields = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name:
            fields[name] = value
        elif "data" in fields:
            yield fields.get("id") or fields["event"], json.loads(fields["data"])
            fields = {}


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = need_server("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--disable-gpu", loopback_only]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        try:
            yield browser
        finally:
            browser.close()


@dataclass
class Minder:
    """What a page must never do. `may_reach` are the beginnings of the addresses that it may."""

    may_reach: list = field(default_factory=lambda: ["data:", "blob:"])
    faults: list = field(default_factory=list)

    def mind(self, page):
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", lambda said: said.type in ("error", "warning") and self._note(said.text))
        page.on("pageerror", lambda error: self._note(error.stack))
        page.on("dialog", lambda dialog: (self._note("a script ran"), dialog.dismiss()))
        page.on("request", self._check)

    def excuse(self, *texts):
        """The browser logs each request that fails, also one that a test has made fail."""
        self.faults[:] = [fault for fault in self.faults if not any(t in fault for t in texts)]

    def _check(self, request):
        if not request.url.startswith(tuple(self.may_reach)):
            self._note(f"a request to {request.url}")

    def _note(self, fault):
        self.faults.append(fault)
