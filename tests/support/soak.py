"""Attaching and detaching again and again while a service takes requests."""

import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.target.attach import METHODS, attach, detach, without_runtime
from autodebugger.target.discovery import find_service
from autodebugger.target.runtimes import runtimes
from tests.support.servers import wait_for
from tests.support.services import ask

CLIENTS = 2
PAUSE = 0.002
"""Between a client's requests, in the benchmarks."""
LIGHT = 0.02
"""The pause in the tests, which share the cores."""


@dataclass
class Tally:
    cycles: int = 0
    requests: int = 0
    methods: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)


@contextmanager
def under_load(url, tally, pause):
    """Clients ask in a loop. Any wrong, missing or late answer is a failure."""
    done, lock = threading.Event(), threading.Lock()

    def client():
        while not done.wait(pause):
            try:
                ask(url)
            except (AssertionError, ValueError) as error:
                tally.failures.append(repr(error))
            with lock:
                tally.requests += 1

    clients = [threading.Thread(target=client) for _ in range(CLIENTS)]
    for thread in clients:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in clients:
            thread.join()


def soak(server, service, cycles, methods=METHODS, pause=PAUSE):
    """Each cycle attaches, waits for a probe's first hit, detaches, and sees the code restored."""
    workspace, tally = Workspace.of(service.repo).create(), Tally()
    probe = workspace.probes / "total.json"
    probe.write_text('{"typeName": "shop", "methodName": "total"}')
    printed = len(server.output())
    with under_load(server.url, tally, pause):
        for _ in range(cycles):
            attached = attach(service, workspace, Settings(), methods=methods)
            assert {each.pid for each in attached} >= set(service.workers)
            assert not without_runtime(service, workspace)
            wait_for(lambda: any(p.hits for status in runtimes(workspace) for p in status.probes))
            detach(workspace, [service.pid, *service.workers])
            assert not runtimes(workspace)
            assert ask(server.url)["restored"]
            tally.methods.update(each.method for each in attached)
            tally.cycles += 1
    probe.unlink()
    if (now := find_service(server.url).workers) != service.workers:
        tally.failures.append(f"the workers were {service.workers}, and are {now}")
    if "Traceback" in (output := server.output()[printed:]) or "Exception ignored" in output:
        tally.failures.append(output[-2000:])
    return tally
