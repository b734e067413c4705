"""What the debugger tells a replica's processes, and the notes that they leave for it."""

from __future__ import annotations

import contextlib
import errno
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypedDict

SHARED_MEMORY = os.path.realpath("/dev/shm")
MADE_UP = "198.18."
"""How the addresses begin that names have in a container. The range is set aside for tests."""


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def spelled(host: str, port: int) -> str:
    """An address as people write it. A Unix socket has a path for its host, and no port."""
    if host.startswith(("/", "@")):
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class DatabaseAccess(TypedDict):
    """Which databases a replica may open at one allowed endpoint."""

    live: list[list[str]]
    """The kind and name of each that the live service is known to use there."""
    scratch: list[str]
    separate: list[str]
    """The kinds of server for which this is known to be another than the live service's."""
    local: bool


class Routing(TypedDict):
    """Where the connections go that were meant for one live database server."""

    kind: str
    live: list[Any]
    """That server's host and port."""
    copied: list[str]
    """The names of its databases in the copy."""
    tls: bool
    """Whether the service insists on it."""
    host: str
    port: int
    user: str
    databases: dict[str, str]


class Plan:
    """The fields of the file that `sandbox.py` writes."""

    originals: list[list[str]]
    """Each folder from which the live service runs the repo's code, and its place in the copy."""
    moves_every_import: bool
    """Whether some such folder is a package in a search path that is not the repo's."""
    names: str
    """In a container, the folder that has the host name behind each made-up address."""
    folder: str
    local: str
    root: str
    temp: str
    shared_memory: str
    landlock: int
    supervised: bool
    kernel_guards_files: bool
    environments: list[str]
    writable: list[str]
    live_port: int
    live_socket: str
    """Where the live service listens in place of a port. `socket` is the replica's."""
    socket: str
    ports: list[int]
    allowed: list[list[Any]]
    dns: bool
    access: dict[str, DatabaseAccess]
    routes: dict[str, Routing]
    certificate: str
    keeps_sessions: bool
    shared_writes: str
    dry_run: bool
    shared_bytecode: str
    own_bytecode: str
    notes: str
    memory: int

    @classmethod
    def read(cls) -> Plan | None:
        path = os.environ.get("AUTODEBUGGER_REPLICA")
        return cls.load(path) if path else None

    @classmethod
    def load(cls, path: str) -> Plan:
        plan = cls()
        with open(path, encoding="utf-8") as file:
            vars(plan).update(json.load(file))
        return plan

    def note(self, kind: str, *details: object) -> None:
        # Opened each time, because servers close the descriptors that they did not open.
        with contextlib.suppress(OSError), open(self.notes, "ab", buffering=0) as file:
            file.write(json.dumps([kind, *details]).encode() + b"\n")

    @property
    def logins(self) -> str:
        """The socket at which the debugger listens to a dry run. No password goes into a file."""
        return os.path.join(self.local, "logins")

    def tell(self, kind: str, host: str, port: int, **login: object) -> None:
        with self.telling() as tell:
            tell(kind, host, port, **login)

    @contextlib.contextmanager
    def telling(self) -> Iterator[Callable[..., None]]:
        """Gives a `tell` that the end of a dry run waits for."""
        import socket

        def tell(kind: str, host: str, port: int, **login: object) -> None:
            login.update(kind=kind, host=host, port=port, opened=True)
            with contextlib.suppress(OSError):
                debugger.sendall(json.dumps(login).encode() + b"\n")

        with socket.socket(socket.AF_UNIX) as debugger:
            with contextlib.suppress(OSError):
                debugger.connect(self.logins)
            yield tell

    def named(self, host: str) -> str:
        """The name that was looked up to get this address, where that is known."""
        if self.names and host.startswith(MADE_UP):
            with (
                contextlib.suppress(OSError),
                open(f"{self.names}/{host}", encoding="utf-8") as file,
            ):
                return file.read()
        return host

    def owns(self, path: str) -> bool:
        return within(path, self.folder) or within(path, self.local)

    def may_connect(self, host: str, port: int) -> bool:
        return [host, port] in self.allowed or spelled(host, port) in self.routes

    def refuse(self, action: str, target: str) -> NoReturn:
        if "__pycache__" not in target and not within(target, self.shared_bytecode):
            self.note("refused", action, target)
        raise PermissionError(errno.EACCES, f"A replica may not {action}", target)

    def may_write(self, real_path: str) -> bool:
        return any(within(real_path, allowed) for allowed in self.writable)

    def in_copy(self, path: str) -> str:
        """The copy's counterpart of the user's own code. Empty for all else, such as a library."""
        if self.owns(path) or any(within(path, folder) for folder in self.environments):
            return ""
        for original, copy in self.originals:
            if within(path, original):
                rest = path[len(original) :]
                return "" if "site-packages" in rest.split(os.sep) else copy + rest
        return ""

    def moved(self, path: str) -> str:
        """The copy's counterpart of a path in the real repo; any other path as it is."""
        return (os.path.isabs(path) and self.in_copy(os.path.realpath(path))) or path
