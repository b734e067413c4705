"""From a URL or a pid to the service's processes, interpreter and repo."""

import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from autodebugger.problem.address import host_and_port, split_url
from autodebugger.support.errors import UnreachableError
from autodebugger.support.git import NoRepoError, find_repo, working_tree
from autodebugger.target.command_line import Invocation, command_of, is_python
from autodebugger.target.process_tree import Family, family_of, listener_of, listening_ports
from autodebugger.target.service import Service

_WILDCARDS = ("0.0.0.0", "::")
_FORWARDERS = ("docker", "com.docker", "rootless", "podman", "pasta", "slirp", "ssh", "kubectl")


def find_service(url: str, repo: Path | None = None) -> Service:
    """The service that listens on the URL's port. With no `repo`, it is found from the service."""
    base_url = split_url(url)[0]
    host, port = host_and_port(base_url)
    with _looking_at(f"The process on port {port}"):
        listener = _listener(host, port)
        if not is_python(listener):
            raise _not_python(listener, f"Port {port} belongs to")
        return _describe(family_of(listener, port), base_url, port, repo)


def find_process(pid: int, repo: Path | None = None) -> Service:
    """The service that a process is part of. One that listens nowhere has port 0 and no URL."""
    if not 0 < pid < 2**31 or not psutil.pid_exists(pid):
        raise UnreachableError(f"There is no process {pid}.", "Give the service's pid or its URL.")
    with _looking_at(f"Process {pid}"):
        process = psutil.Process(pid)
        if not is_python(process):
            raise _not_python(process, "That pid belongs to")
        process = listener_of(process)
        port = min(listening_ports(process), default=0)
        url = f"http://127.0.0.1:{port}" if port else ""
        return _describe(family_of(process, port), url, port, repo)


@contextmanager
def _looking_at(subject: str) -> Iterator[None]:
    try:
        yield
    except psutil.AccessDenied as error:
        raise UnreachableError(
            f"{subject} cannot be inspected by this user.",
            "/proc is mounted with hidepid=1, so no process's children can be listed. "
            "Run autodebugger as root, or mount it with hidepid=2."
            if _listing_is_denied()
            else "Run autodebugger as the user who runs the service.",
        ) from error
    except psutil.NoSuchProcess as error:
        raise UnreachableError(
            f"{subject} has just ended.", "Try again once the service is running."
        ) from error


def _listing_is_denied() -> bool:
    try:
        psutil.Process().children()
    except psutil.AccessDenied:
        return psutil.LINUX
    return False


def _listener(host: str, port: int) -> psutil.Process:
    addresses = _own_addresses(host)
    on_port = [(address, pid) for address, number, pid in _listening() if number == port]
    reached = [pid for address, pid in on_port if address in addresses] or [
        pid for address, pid in on_port if address in _WILDCARDS
    ]
    if on_port and not reached:
        raise UnreachableError(
            f"Port {port} is open on {on_port[0][0]}, but not on {host}.",
            "Use that address in the URL.",
        )
    if not reached and _accepts(host, port):
        raise UnreachableError(
            f"Port {port} is open, but no process that this user can see listens on it.",
            "Run autodebugger as the service's user, and in its container if it has one.",
        )
    if not reached:
        raise UnreachableError(
            f"Nothing is listening on port {port}.", "Start the service, or check the URL's port."
        )
    if not any(reached):
        raise psutil.AccessDenied
    return psutil.Process(min(filter(None, reached)))


def _listening() -> list[tuple[str, int, int | None]]:
    """Each listening socket's address, port and, where we may know, one pid that holds it."""
    try:
        found = [(each, each.pid) for each in psutil.net_connections("tcp")]
        return [
            (c.laddr.ip, c.laddr.port, pid) for c, pid in found if c.laddr and _listens(c.status)
        ]
    except psutil.AccessDenied:
        pass
    # macOS lets only root list all sockets, but anyone may ask about their own processes.
    own: list[tuple[str, int, int | None]] = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            own += [(s.laddr.ip, s.laddr.port, process.pid) for s in sockets if _listens(s.status)]
    return own


def _accepts(host: str, port: int) -> bool:
    """macOS hides other users' sockets, and a port that a firewall forwards has none."""
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def _listens(status: str) -> bool:
    return status == psutil.CONN_LISTEN


def _own_addresses(host: str) -> set[str]:
    """The addresses of `host`, all of which must be this machine's."""
    if host == "localhost" or host in _WILDCARDS:
        return {"127.0.0.1", "::1"}
    try:
        addresses = {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError) as error:
        raise UnreachableError(f"The host {host} is not known.", "Check the URL.") from error
    distant = {each for each in addresses if not ipaddress.ip_address(each).is_loopback}
    if distant and distant - {a.address for nic in psutil.net_if_addrs().values() for a in nic}:
        raise UnreachableError(
            f"{host} is not this machine.",
            "Run autodebugger where the service runs, with a URL such as http://127.0.0.1:8000.",
        )
    return addresses


def _not_python(process: psutil.Process, lead: str) -> UnreachableError:
    name = process.name()
    return UnreachableError(
        f"{lead} {name} (pid {process.pid}), which is not a Python interpreter.",
        "It forwards to another machine or a container: run autodebugger in there."
        if name.startswith(_FORWARDERS)
        else "If it is a proxy or a wrapper, name the Python service behind it.",
    )


def _describe(family: Family, base_url: str, port: int, repo: Path | None) -> Service:
    top = family.top
    command = command_of(top)
    return Service(
        base_url=base_url,
        port=port,
        pid=top.pid,
        workers=family.workers,
        python=Path(command.argv[0]),
        argv=command.argv,
        cwd=command.cwd,
        repo=find_repo(repo) if repo else _repo_of(command, Path(top.cwd())),
        started=top.create_time(),
        env=command.env,
        forks=family.forks,
    )


def _repo_of(command: Invocation, cwd: Path) -> Path:
    for place in _places(command, cwd):
        if os.path.exists(place) and (found := working_tree(place)):
            return found
    raise NoRepoError(f"The service runs in {cwd}, which is not in a git repo.")


def _places(command: Invocation, cwd: Path) -> Iterator[Path]:
    """Where the service's code may be, likeliest first."""
    words = [part for word in command.argv[1:] for part in word.split("=", 1)]
    for option, value in zip(["", *words], words, strict=False):
        script = value.endswith(".py") and "site-packages" not in value and option != "-c"
        if script or option in ("--app-dir", "--chdir", "--pythonpath", "--app"):
            yield command.cwd / value.partition(":")[0]
    yield cwd
    yield from (cwd / each for each in command.env.get("PYTHONPATH", "").split(os.pathsep))
