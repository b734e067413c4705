"""What the debugger tells a replica's processes, and the notes that they leave for it."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


class Plan:
    """The fields of the file that `sandbox.py` writes."""

    original: str
    folder: str
    root: str
    temp: str
    kernel_guards_files: bool
    environments: list[str]
    writable: list[str]
    live_port: int
    ports: list[int]
    lent: list[list[Any]]
    shared_bytecode: str
    own_bytecode: str
    notes: str
    memory: int

    @classmethod
    def read(cls) -> Plan | None:
        path = os.environ.get("AUTODEBUGGER_REPLICA")
        if not path:
            return None
        plan = cls()
        with open(path, encoding="utf-8") as file:
            vars(plan).update(json.load(file))
        return plan

    def note(self, kind: str, *details: object) -> None:
        # Opened each time, because servers close the descriptors that they did not open.
        with contextlib.suppress(OSError), open(self.notes, "ab", buffering=0) as file:
            file.write(json.dumps([kind, *details]).encode() + b"\n")

    def may_write(self, real_path: str) -> bool:
        return any(within(real_path, allowed) for allowed in self.writable)

    def in_original(self, path: str) -> bool:
        """Whether `path` is the user's own code in the real repo, not a library installed there."""
        return (
            within(path, self.original)
            and not within(path, self.folder)
            and "site-packages" not in path.split(os.sep)
            and not any(within(path, folder) for folder in self.environments)
        )

    def moved(self, path: str) -> str:
        """The copy's counterpart of a path in the real repo; any other path as it is."""
        real = os.path.realpath(path) if os.path.isabs(path) else ""
        return self.root + real[len(self.original) :] if self.in_original(real) else path
