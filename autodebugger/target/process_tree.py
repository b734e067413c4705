"""Which processes make one service: its master or reloader, and its workers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import psutil

from autodebugger.target.command_line import is_python

# Werkzeug's and Django's reloaders set these for their child, and gunicorn for its next master.
_RELOADED = ("WERKZEUG_RUN_MAIN", "RUN_MAIN", "GUNICORN_PID")


@dataclass(frozen=True)
class Family:
    top: psutil.Process
    workers: tuple[int, ...]
    forks: bool
    """Whether `top` makes its workers by forking, so that new ones inherit what it has loaded."""


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return psutil.pid_exists(pid)


def is_gunicorn_worker(process: psutil.Process) -> bool:
    """True only where it is certain: some signals that a worker ignores stop a master's workers."""
    parent = process.parent()
    return bool(
        parent
        and is_python(parent)
        and _is_gunicorn(parent)
        and _is_fork(process, parent)
        and not any(_is_fork(child, process) for child in process.children())
    )


def listening_ports(process: psutil.Process) -> set[int]:
    sockets = process.net_connections("tcp")
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}


def listener_of(process: psutil.Process) -> psutil.Process:
    """`process` itself, unless it leaves the listening to a child, as Django's reloader does."""
    for child in [] if listening_ports(process) else process.children():
        with suppress(psutil.Error):
            ports = listening_ports(child) if is_python(child) else ()
            if any(_started_by_server(child, process, port) for port in ports):
                return child
    return process


def family_of(member: psutil.Process, port: int) -> Family:
    """The service around `member`, which listens on `port` (0 for a process that serves none)."""
    top = member
    while port and (parent := top.parent()) and _started_by_server(top, parent, port):
        top = parent
    workers = tuple(sorted(worker.pid for worker in _workers(top, port))) or (member.pid,)
    forks = any(_is_fork(child, top) for child in top.children() if child.pid in workers)
    return Family(top, workers, forks)


def _started_by_server(child: psutil.Process, parent: psutil.Process, port: int) -> bool:
    """Tell a master or reloader from a shell, a test runner or a process manager."""
    with suppress(psutil.Error):
        return is_python(parent) and (
            port in listening_ports(parent)
            or _is_fork(child, parent)
            or _is_spawned(child)
            or _is_reloaded(child, parent)
        )
    return False


def _workers(process: psutil.Process, port: int) -> Iterator[psutil.Process]:
    with suppress(psutil.Error):
        children = [child for child in process.children() if _serves(child, port)]
        if any(_is_spawned(child) or _is_reloaded(child, process) for child in children):
            # Such a parent only restarts its children, and they may be masters in their turn.
            for child in children:
                yield from _workers(child, port)
        elif children and (_is_gunicorn(process) or not _serves(process, port)):
            yield from children
        else:
            # Other forked children hold the socket too, whether they accept or only compute.
            yield process
            yield from (child for child in children if _accepts(child))


def _serves(process: psutil.Process, port: int) -> bool:
    with suppress(psutil.Error):
        return is_python(process) and port in listening_ports(process)
    return False


def _accepts(process: psutil.Process) -> bool:
    """Tell a forked server from a member of a process pool, which waits on a pipe or a lock."""
    with suppress(OSError), open(f"/proc/{process.pid}/wchan", encoding="ascii") as waiting_in:
        place = waiting_in.read()
        return not ("pipe" in place or "futex" in place)
    return True


def _is_fork(child: psutil.Process, parent: psutil.Process) -> bool:
    with suppress(psutil.Error):
        alike = child.cmdline() == parent.cmdline() and not _is_reloaded(child, parent)
        return alike or (_title(child).startswith("gunicorn: worker") and _is_gunicorn(parent))
    return False


def _is_spawned(process: psutil.Process) -> bool:
    return "--multiprocessing-fork" in process.cmdline()


def _is_reloaded(child: psutil.Process, parent: psutil.Process) -> bool:
    return any(name in child.environ() and name not in parent.environ() for name in _RELOADED)


def _title(process: psutil.Process) -> str:
    return " ".join(process.cmdline())


def _is_gunicorn(process: psutil.Process) -> bool:
    return bool(re.search(r"(\A|[/ ])gunicorn(:| |\Z|/__main__)", _title(process)))
