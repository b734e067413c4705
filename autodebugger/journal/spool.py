"""Runs that wait on the local disk for the team's database: a file of JSON lines for each.

A file holds its run from the first event, and is named after the process that writes to it.
"""

import json
import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from autodebugger.journal.events import Event
from autodebugger.support.errors import UnreachableError

SUFFIX = ".v1.jsonl"
_NOBODY = 0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Spool:
    folder: Path

    def files(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(f"*{SUFFIX}"), key=_changed)

    def start(self, events: Sequence[Event]) -> Path:
        """A new file of this process's. It appears whole or not at all."""
        path = self._name(os.getpid())
        with self._writing():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            try:
                self.add(partial, events)
                return partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def add(self, path: Path, events: Sequence[Event]) -> None:
        lines = (
            json.dumps({**dict(event), "timestamp": event.timestamp.isoformat()}) + "\n"
            for event in events
        )
        with self._writing(), path.open("a", encoding="ascii", newline="") as file:
            file.writelines(lines)

    def read(self, path: Path) -> list[Event]:
        """Its events, but for a last line that a kill cut short. None if it is gone or damaged."""
        try:
            lines = path.read_bytes().split(b"\n")[:-1]
            return [Event.model_validate(json.loads(line)) for line in lines]
        except FileNotFoundError:
            return []
        except (OSError, ValueError):
            log.warning("%s is damaged, so its run is not sent. Mend the file or remove it.", path)
            return []

    def take(self, path: Path) -> Path | None:
        """Make a file ours, unless a process is still writing to it or took it first."""
        owner = path.name.partition("-")[0]
        if owner.isdecimal() and _NOBODY < int(owner) < 2**31 and psutil.pid_exists(int(owner)):
            return None
        with suppress(OSError):
            return path.replace(self._name(os.getpid()))
        return None

    def release(self, path: Path) -> None:
        with suppress(OSError):
            path.replace(self._name(_NOBODY))

    def _name(self, owner: int) -> Path:
        return self.folder / f"{owner}-{secrets.token_hex(6)}{SUFFIX}"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnreachableError(
                f"Cannot keep the run's events in {self.folder}: {error.strerror}.",
                "Check that you can write there and that the disk has room.",
            ) from error


def _changed(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
