"""Keeping folders alike across a pipe. Both of its ends use this."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

TICK = 0.02
PULSE = 2.0
"""How often each end shows that it is there."""
MAX_BYTES = 2**30
_MAX_HEAD = 4096


class Message(NamedTuple):
    folder: str
    name: str = ""
    data: bytes | None = None
    """`None` for a file that is gone."""


def send(pipe: IO[bytes], message: Message) -> None:
    size = None if message.data is None else len(message.data)
    pipe.write(json.dumps([message.folder, message.name, size]).encode() + b"\n")
    pipe.write(message.data or b"")
    pipe.flush()


def received(pipe: IO[bytes]) -> Iterator[Message]:
    """They end with the pipe, or at the first thing that is no message."""
    with suppress(ValueError, TypeError, OSError):
        while True:
            folder, name, size = json.loads(pipe.readline(_MAX_HEAD))
            data = None if size is None else pipe.read(min(max(size, 0), MAX_BYTES))
            if data is not None and len(data) != size:
                return
            yield Message(str(folder), str(name), data)


class Source:
    """A folder whose files go to the other end.

    Of a file that has gone there, it `leaves` the file, nothing, or only its size: a hole that
    takes no room, by which the runtime prunes the folder as if it were the real one.
    """

    def __init__(
        self,
        path: Path,
        folder: str,
        endings: tuple[str, ...] = ("",),
        leaves: Literal["file", "size", "nothing"] = "file",
    ) -> None:
        self._path, self._folder, self._endings, self._leaves = path, folder, endings, leaves
        self._sent: dict[str, tuple[int, int, int]] = {}

    def take_as_sent(self, name: str) -> None:
        self._sent[name] = _version((self._path / name).stat())

    def changes(self) -> list[Message]:
        names = []
        with suppress(OSError):
            names = [n for n in os.listdir(self._path) if n[0] != "." and self._is_wanted(n)]
        messages = []
        for name in sorted(names):
            with suppress(OSError):
                if self._has_changed(name):
                    messages.append(Message(self._folder, name, self._take(name)))
        for name in self._sent.keys() - set(names):
            del self._sent[name]
            messages.append(Message(self._folder, name))
        return messages

    def _is_wanted(self, name: str) -> bool:
        return name.lower().endswith(self._endings)

    def _has_changed(self, name: str) -> bool:
        if self._leaves == "size" and name in self._sent and name[0].isdigit():
            return False  # There may be thousands of snapshots, and none is written twice.
        path = os.path.join(self._path, name)
        return self._sent.get(name) != _version(os.stat(path)) and os.path.isfile(path)

    def _take(self, name: str) -> bytes:
        with open(self._path / name, "r+b" if self._leaves == "size" else "rb") as file:
            version, data = _version(os.fstat(file.fileno())), file.read()
            if self._leaves == "size":
                file.truncate(0)
                file.truncate(len(data))
                version = _version(os.fstat(file.fileno()))
        if self._leaves == "nothing":
            (self._path / name).unlink()
        else:
            self._sent[name] = version
        return data


def _version(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_ino, found.st_mtime_ns, found.st_size
