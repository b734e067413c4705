"""Choosing a way into each process, waking it, and waiting for its runtime."""

import json
import os
import shlex
import shutil
import signal
import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from autodebugger.problem.address import host_and_port
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.deadline import check
from autodebugger.support.errors import UnreachableError
from autodebugger.target.attach import gdb, ptrace, remote_exec
from autodebugger.target.attach.callers import idles_in_select
from autodebugger.target.attach.payload import DONE, Payload
from autodebugger.target.attach.preflight import (
    check_suitable,
    is_ours,
    obstacle,
    python_version,
    service_ended,
)
from autodebugger.target.attach.refusal import Forbidden, Unavailable
from autodebugger.target.control_folder import until
from autodebugger.target.launch import VARIABLE, bootstrap_source
from autodebugger.target.process_tree import is_gunicorn_worker, is_running
from autodebugger.target.runtimes import runtimes, stop_runtimes
from autodebugger.target.service import Service

METHODS = ("remote_exec", "ptrace", "gdb")
"""The ways in, in the order that they are tried."""
TIMEOUT = 30.0
VISITED = "visited-"
"""With a pid, the file in the control folder that says that a run attached to it."""
_STARTING = 3.0
"""How long a runtime that is on its way may take to report."""
_LOADING = 10.0
_KNOCK_EVERY = 1.0


@dataclass(frozen=True)
class Attached:
    pid: int
    method: str


def run_command(service: Service) -> str:
    """The command that starts this service with the runtime inside."""
    repo = [] if service.cwd.is_relative_to(service.repo) else ["--repo", str(service.repo)]
    run = ["autodebugger", "run", *repo, "--", *service.argv]
    return f"cd {shlex.quote(str(service.cwd))} && {shlex.join(run)}"


def without_runtime(service: Service, workspace: Workspace) -> list[int]:
    """The workers that lack the runtime; before them their master, if it forks them and does."""
    wanted = dict.fromkeys([service.pid] * service.forks + list(service.workers))

    def missing() -> list[int]:
        present = _present(workspace)
        return [pid for pid in wanted if pid not in present and is_running(pid)]

    started_for = _started_for(service.pid)
    if missing() and started_for and started_for != workspace.repo.resolve():
        raise UnreachableError(
            f"The service was started for the repo {started_for}, not for {workspace.repo}.",
            f"Pass --repo {shlex.quote(str(started_for))}, or restart it: {run_command(service)}",
        )
    if missing() and (service.pid in _present(workspace) or started_for):
        until(lambda: not missing(), _STARTING)
    return missing()


def way_in(service: Service, workspace: Workspace, pids: Sequence[int]) -> str:
    """The way that `attach` would try first, or its refusal. No process is touched."""
    _refuse_early(service, workspace, pids)
    try:
        process = psutil.Process(service.pid)
        if is_ours(process) and (python_version(process) or (0, 0)) >= remote_exec.SINCE:
            return "remote_exec"
    except psutil.NoSuchProcess as error:
        raise service_ended() from error
    if ptrace.is_built_for_this_machine():
        return "ptrace"
    if shutil.which("gdb"):
        return "gdb"
    raise _refusal(service, pids[0], "before Python 3.14 it takes gdb here, which is not installed")


def attach(
    service: Service,
    workspace: Workspace,
    settings: Settings,
    pids: Sequence[int] | None = None,
    *,
    methods: Sequence[str] = METHODS,
    timeout: float = TIMEOUT,
    visiting: bool = False,
) -> list[Attached]:
    """Load the runtime into `pids` (default: all that lack it). If one fails, none keeps it.

    Unless it is `visiting`, it stays until `detach`, also where a run had attached it.
    """
    pids = without_runtime(service, workspace) if pids is None else pids
    _refuse_early(service, workspace, pids)
    bootstrap = bootstrap_source(workspace.create(), settings)
    payloads: dict[int, Payload] = {}
    attached = []
    try:
        for pid in () if visiting else (service.pid, *service.workers):
            (workspace.control / f"{VISITED}{pid}").unlink(missing_ok=True)
        for pid in pids:
            if visiting:
                (workspace.control / f"{VISITED}{pid}").touch(0o600)
            payload = Payload.of(workspace, bootstrap, timeout, in_place=pid not in service.workers)
            payloads[pid] = payload
            if method := _queue(service, pid, payload, methods):
                attached.append(Attached(pid, method))
        _await_runtimes(service, workspace, payloads)
    except OSError as error:
        _undo(workspace, payloads)
        raise UnreachableError(
            f"Cannot attach through {workspace.control}: {error.strerror}.",
            "Check that you can write there, and that the disk has room.",
        ) from error
    except BaseException:
        _undo(workspace, payloads)
        raise
    finally:
        for payload in payloads.values():
            payload.clear()
    if pids and not any(map(is_running, (service.pid, *pids))):
        raise service_ended()
    return [each for each in attached if is_running(each.pid)]


def detach(workspace: Workspace, pids: Iterable[int]) -> list[int]:
    """Stop the runtime in these processes and in those forked from them. Returns their pids."""
    pids = set(pids)
    named = sorted(pids & _present(workspace))
    stop_runtimes(workspace, named)
    heirs: set[int] = set()
    newborn: set[int] = set()
    for pid in named:
        with suppress(psutil.Error):
            children = [c for c in psutil.Process(pid).children(True) if c.pid not in named]
            heirs.update(child.pid for child in children)
            newborn.update(c.pid for c in children if time.time() - c.create_time() < _STARTING)
    # A child that was forked a moment ago has the runtime before it says so.
    until(lambda: newborn <= _present(workspace), _KNOCK_EVERY)
    inherited = sorted(heirs & _present(workspace))
    stop_runtimes(workspace, inherited)
    return named + inherited


def _undo(workspace: Workspace, payloads: dict[int, Payload]) -> None:
    begun = {pid: payload for pid, payload in payloads.items() if not payload.withdraw()}
    until(lambda: all(e.outcome() or not is_running(pid) for pid, e in begun.items()), _LOADING)
    loaded = {pid for pid, payload in begun.items() if payload.outcome() == DONE}
    until(lambda: loaded <= _present(workspace), _STARTING)
    with suppress(UnreachableError):
        detach(workspace, begun)


def _refuse_early(service: Service, workspace: Workspace, pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            check_suitable(process := psutil.Process(pid), workspace)
            if is_running(pid) and (reason := obstacle(process)):
                raise _refusal(service, pid, reason)


def _queue(service: Service, pid: int, payload: Payload, methods: Sequence[str]) -> str | None:
    """The name of the way that worked; none for a worker that has ended meanwhile."""
    reasons = []
    for method in methods:
        try:
            if method == "remote_exec":
                _remote_exec(psutil.Process(pid), payload)
            else:
                {"ptrace": ptrace, "gdb": gdb}[method].queue(pid, payload.source)
            return method
        except (Forbidden, Unavailable, psutil.NoSuchProcess) as reason:
            payload.script.unlink(missing_ok=True)
            if not is_running(pid):
                return None
            if isinstance(reason, Forbidden):
                raise _refusal(service, pid, str(reason)) from reason
            reasons.append(f"{method}: {reason}")
    raise _refusal(service, pid, f"no way in works here ({'; '.join(reasons)})")


def _remote_exec(process: psutil.Process, payload: Payload) -> None:
    if not is_ours(process):
        raise Unavailable("it would run another user's interpreter")
    if (python_version(process) or (0, 0)) < remote_exec.SINCE:
        raise Unavailable("it takes Python 3.14")
    payload.script.write_text(payload.source, encoding="ascii")
    remote_exec.queue(process.pid, payload.script)


def _await_runtimes(service: Service, workspace: Workspace, payloads: dict[int, Payload]) -> None:
    def asleep() -> list[int]:
        return [pid for pid, each in payloads.items() if not each.outcome() and is_running(pid)]

    def silent() -> list[int]:
        present = _present(workspace)
        return [pid for pid in payloads if pid not in present and is_running(pid)]

    _nudge(asleep())
    while not until(lambda: not asleep(), _KNOCK_EVERY):
        check()
        for pid in asleep():
            payloads[pid].check_room()
            if time.time() > payloads[pid].deadline:
                raise _refusal(
                    service, pid, "its main thread is blocked, and ran no Python in time"
                )
        _nudge(asleep())
        _knock(service)
    for pid, payload in payloads.items():
        if payload.outcome() not in (DONE, ""):
            raise _refusal(service, pid, f"the runtime did not load: {payload.outcome()}")
    until(lambda: not silent(), _LOADING)
    for pid in silent():
        raise _refusal(
            service,
            pid,
            f"its runtime does not report to {workspace.control}: it belongs to another repo, "
            "or other users can write to that folder",
        )


def _nudge(pids: Iterable[int]) -> None:
    """An idle gunicorn worker sleeps for 15 s. It ignores this signal, but wakes to do so.

    A busy one gets none, since it may be in C code that fails with EINTR.
    """
    for pid in pids:
        with suppress(psutil.Error, OSError):
            if is_gunicorn_worker(psutil.Process(pid)) and idles_in_select(pid):
                os.kill(pid, signal.SIGWINCH)


def _knock(service: Service) -> None:
    """An event loop with no timer sleeps until someone connects. No request is sent."""
    if service.port:
        with suppress(OSError):
            socket.create_connection(host_and_port(service.base_url), timeout=1).close()


def _refusal(service: Service, pid: int, reason: str) -> UnreachableError:
    return UnreachableError(
        f"Cannot attach to process {pid}: {reason}.",
        f"To have the runtime from the start, run the service as: {run_command(service)}",
    )


def _started_for(pid: int) -> Path | None:
    """The repo of the `autodebugger run` that started this process, if one did."""
    with suppress(psutil.Error, KeyError, TypeError, ValueError):
        return Path(json.loads(psutil.Process(pid).environ()[VARIABLE])["repo"]).resolve()
    return None


def _present(workspace: Workspace) -> set[int]:
    return {status.pid for status in runtimes(workspace)}
