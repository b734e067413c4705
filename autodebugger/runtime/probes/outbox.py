"""Snapshots wait here, so that no request waits for a disk or a pipe."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Protocol

from ..control.config import STANDARD_OUTPUT, Config
from ..control.status import host, write_atomically
from ..native import monotonic

_OURS = re.compile(r"\d{16}-\d+-\d+\.json")
_PRUNE_AFTER = 0.1
"""The share of the folder's limits that a process writes before it measures the folder again."""


class Rate:
    """Lets through a burst of one second's worth, and after that one at each interval."""

    __slots__ = ("_interval", "_slack", "opens")

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._slack = max(0.0, 1 - self._interval)
        self.opens = float("-inf")

    def take(self, now: float) -> bool:
        if now < self.opens:
            return False
        self.opens = max(self.opens, now - self._slack) + self._interval
        return True


class Counts(Protocol):
    """Of one probe's snapshots."""

    written: int
    lost: int


class Outbox:
    """`put` is for any thread, `flush` for the runtime's own."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._limits = config.limits
        self.rate = Rate(config.limits["snapshots_per_second"])
        self.host = host()
        self.problem = ""
        self.forget()

    def forget(self) -> None:
        """Start afresh, as a forked child must: its parent writes what was waiting."""
        self.pid = os.getpid()
        self._queue: deque[tuple[Counts, str, str]] = deque()
        self._queued_bytes = 0
        self._serial = count(1)
        self._filled = _PRUNE_AFTER
        self._pruning: Iterator[bool] = iter(())

    def new_id(self, now: float) -> str:
        """Ids sort by time."""
        return f"{int(now * 1e6):016d}-{self.pid}-{next(self._serial)}"

    def full(self) -> bool:
        return self._queued_bytes >= self._limits["queue_bytes"]

    def put(self, probe: Counts, snapshot_id: str, text: str) -> None:
        if self.full():
            probe.lost += 1
        else:
            self._queued_bytes += len(text)
            self._queue.append((probe, snapshot_id, text))

    def flush(self, seconds: float = float("inf")) -> None:
        """Write for at most this long. Beside a busy thread, each system call takes 5 ms."""
        deadline, waiting = monotonic() + seconds, len(self._queue)
        while monotonic() < deadline:
            if next(self._pruning, False):
                continue
            if not waiting:
                break
            waiting -= 1
            probe, snapshot_id, text = self._queue.popleft()
            try:
                self._write(snapshot_id, text + "\n")
                probe.written += 1
                self.problem = ""
            except OSError as error:
                probe.lost += 1
                self.problem = (
                    f"Snapshots cannot be written to {self._config.snapshots}: {error.strerror}."
                )
        # Counted anew, since threads may lose each other's additions.
        self._queued_bytes = sum(len(text) for _, _, text in self._queue.copy())

    def _write(self, snapshot_id: str, text: str) -> None:
        folder = self._config.snapshots
        if folder == STANDARD_OUTPUT:
            data = text.encode()
            while data:
                data = data[os.write(1, data) :]
            return
        write_atomically(os.path.join(folder, f"{snapshot_id}.json"), text)
        limits = self._limits
        self._filled += max(len(text) / limits["folder_bytes"], 1 / limits["folder_files"])
        if self._filled >= _PRUNE_AFTER:
            self._filled, self._pruning = 0.0, self._prune(folder)

    def _prune(self, folder: str) -> Iterator[bool]:
        """Delete our oldest snapshots, to make room until next time. Yields after each step."""
        ours = []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if _OURS.fullmatch(entry.name):
                        ours.append((entry.path, entry.stat().st_size))
                yield True
        files = self._limits["folder_files"] * (1 - _PRUNE_AFTER)
        room = self._limits["folder_bytes"] * (1 - _PRUNE_AFTER)
        for path, size in sorted(ours, reverse=True):
            files, room = files - 1, room - size
            if files < 0 or room < 0:
                with suppress(OSError):
                    os.unlink(path)
                yield True
