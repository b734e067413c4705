"""The agent in the service's own container. It reads files, and dials its stores."""

from __future__ import annotations

import itertools
import os
import socket
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple

from .link import CHUNK, Handler, Link, Stream, answering, dial

ANEW, MORE, DONE = b"<", b"+", b"."
_SIDE_FILES = ("-wal", "-shm", "-journal")
_LOCK_SECONDS = 10
_SQLITE_DONE = 101


class Entry(NamedTuple):
    name: str
    kind: str
    """`folder`, `file`, `database`, `link`, `environment`, or `large` for what is not listed."""
    size: int = 0
    changed: float = 0.0
    mode: int = 0
    target: str = ""
    """A link's real path."""


def look(path: str) -> Entry | None:
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return Entry(path, "link", target=os.path.realpath(path))
        if stat.S_ISDIR(status.st_mode):
            marks = (os.path.join(path, name) for name in ("pyvenv.cfg", "conda-meta"))
            return Entry(path, "environment" if any(map(os.path.exists, marks)) else "folder")
        is_side = path.endswith(_SIDE_FILES) and is_database(path.rpartition("-")[0])
        if stat.S_ISREG(status.st_mode) and not is_side and os.access(path, os.R_OK):
            kind = "database" if is_database(path) else "file"
            return Entry(path, kind, status.st_size, status.st_mtime, status.st_mode & 0o777)
    return None


def is_database(path: str) -> bool:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(16) == b"SQLite format 3\0"
    return False


def survey(top: str, code: list[str], never: list[str], files: int, size: int) -> list[Entry]:
    """What `top` holds besides `code`. Of a folder with no code, at most `files` and `size`."""
    known, parents = set(code), {top}
    for name in code:
        while (name := os.path.dirname(name)) not in parents:
            parents.add(name)

    def children(folder: str) -> Iterator[Entry]:
        with suppress(OSError):
            names = (name for name in sorted(os.listdir(folder)) if name not in never)
            yield from filter(None, (look(os.path.join(folder, name)) for name in names))

    def whole(entry: Entry) -> Iterator[Entry]:
        yield entry
        for child in children(entry.name) if entry.kind == "folder" else ():
            yield from whole(child)

    def beside_code(folder: str) -> Iterator[Entry]:
        for entry in children(folder):
            if entry.name in parents and folder != "/":
                yield from beside_code(entry.name) if entry.kind == "folder" else ()
            elif folder == "/" and entry.kind not in ("file", "database"):
                continue  # The system's.
            elif entry.name not in known or entry.kind == "database":
                found = list(itertools.islice(whole(entry), files + 1))
                total = sum(each.size for each in found if each.kind == "file")
                too_large = len(found) > files or total > size
                yield from [Entry(entry.name, "large")] if too_large else found

    return list(beside_code(top))


def databases(paths: list[str]) -> list[Entry]:
    """Those of `paths` that lead to SQLite files."""
    found = ((path, look(os.path.realpath(path))) for path in paths if is_database(path))
    return [entry._replace(name=path, target=entry.name) for path, entry in found if entry]


def fetch(stream: Stream, path: str) -> None:
    """Send a file, or of a database one committed state. Each write begins with a mark."""
    # A read-only connection to a closed WAL database would leave side files there.
    is_open = is_database(path) and any(os.path.exists(path + side) for side in _SIDE_FILES)
    if not is_open:
        before = os.stat(path).st_mtime_ns
        _send(stream, path)
        has_changed = os.stat(path).st_mtime_ns != before or os.path.exists(f"{path}-journal")
        is_open = has_changed and is_database(path)
    if is_open:
        _send_backup(stream, path)
    stream.write(DONE)


def _send_backup(stream: Stream, path: str) -> None:
    import sqlite3
    import tempfile
    from urllib.parse import quote

    deadline = time.monotonic() + _LOCK_SECONDS

    def give_up(status: int, remaining: int, total: int) -> None:
        if status != _SQLITE_DONE and time.monotonic() > deadline:
            raise sqlite3.OperationalError(f"it stayed locked for {_LOCK_SECONDS} s")

    room = "/dev/shm" if not os.access("/tmp", os.W_OK) else "/tmp"
    with tempfile.TemporaryDirectory(dir=room) as folder:
        copy, address = os.path.join(folder, "copy"), f"file:{quote(path)}?mode=ro"
        reader = sqlite3.connect(address, uri=True, timeout=1)
        with closing(reader), closing(sqlite3.connect(copy)) as writer:
            reader.backup(writer, progress=give_up, sleep=0.02)
        _send(stream, copy)


def _send(stream: Stream, path: str) -> None:
    with open(path, "rb") as file:
        stream.write(ANEW)
        while data := file.read(CHUNK):
            stream.write(MORE + data)


def resolve(host: str) -> list[Any]:
    """Its addresses, as the service finds them."""
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(each[4][0] for each in found))
    return []


def pulse(stream: Stream, seconds: float) -> None:
    """Until the stream is closed."""
    while True:
        stream.write(MORE)
        time.sleep(seconds)


def main() -> None:
    calls = {each.__name__: answering(each) for each in (survey, databases, resolve)}
    handlers: dict[str, Handler] = {**calls, "fetch": fetch, "dial": dial, "pulse": pulse}
    Link(sys.stdin.buffer, sys.stdout.buffer, handlers, 1).serve()
