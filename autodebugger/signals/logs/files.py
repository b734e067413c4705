"""Log files as a source."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from autodebugger.errors import AutoDebuggerError
from autodebugger.signals.logs.lines import Line, file_lines
from autodebugger.signals.logs.scan import Reading

PROGRESS_SECONDS = 2.0
RAN_OUT = "The time for reading ran out"
_LOG_NAME = re.compile(
    r"(?:\.|_|^)(?:log|jsonl|ndjson|out|err|txt|syslog|messages)(?:$|[.-])", re.I
)
_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


@contextmanager
def reading_for(seconds: float) -> Iterator[None]:
    """After that long, a long read of files stops, and its source is reported as partial."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def is_log(path: Path) -> bool:
    """Tell which files of a folder to read."""
    return bool(_LOG_NAME.search(path.name))


class Progress:
    """Says how far a long read has come."""

    def __init__(self, paths: Sequence[Path], say: Callable[[str], None]) -> None:
        self._total = sum(map(size_of, paths))
        self._done: dict[Path, int] = {}
        self._say = say
        self._said = time.monotonic()
        self._percent = 0
        # A read that is short anyway is never cut.
        self._deadline = max(_deadline.get(), self._said + PROGRESS_SECONDS)

    def advance(self, path: Path, done: int) -> None:
        self._done[path] = done
        if time.monotonic() > self._deadline and done < (size := size_of(path)):
            raise AutoDebuggerError(
                f"{RAN_OUT} at {100 * done // size}% of it.",
                "Give a larger --budget, or a shorter file.",
            )
        if time.monotonic() - self._said >= PROGRESS_SECONDS:
            done = sum(self._done.values())
            percent = min(100 * done // max(self._total, 1), 100)
            if percent >= self._percent + 5:
                self._said, self._percent = time.monotonic(), percent
                self._say(
                    f"Read {done / 1e6:,.0f} of {self._total / 1e6:,.0f} MB of logs ({percent}%)."
                )


@dataclass(frozen=True)
class LogFile:
    name: str
    path: Path
    progress: Progress
    tail: int = 0
    """Read only this many bytes from the end, where the file allows it."""

    def streams(self, reading: Reading) -> Iterator[Iterator[Line]]:
        if os.path.exists(self.path):
            reading.clock.anchor = self.path.stat().st_mtime
        if not size_of(self.path):
            reading.clock.notes.add("It is empty.")
        if 0 < self.tail < size_of(self.path):
            reading.clock.notes.add("Only its end was needed, so the counts may be of that part.")
        yield file_lines(self.path, lambda done: self.progress.advance(self.path, done), self.tail)


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
