"""Puts a replica's files back after each trial, so that no trial sees another's writes."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress

_SKIPPED = frozenset({".autodebugger", ".git", "__pycache__", "node_modules"})
_ALWAYS_WATCHED = 300
_FULL_CHECK_EVERY = 50


class Files:
    """Files are rewritten in place, because the warm process may hold them open."""

    def __init__(self, root: str) -> None:
        self._backup = tempfile.mkdtemp(prefix="trial-data-")
        self._entries: dict[str, set[str]] = {}
        self._copies: dict[str, str] = {}
        for folder, folders, names in os.walk(root):
            self._entries[folder] = {*folders, *names}
            folders[:] = [name for name in folders if name not in _SKIPPED]
            for path in (os.path.join(folder, n) for n in names if not n.endswith(".py")):
                if os.path.isfile(path) and not os.path.islink(path):
                    self._copies[path] = os.path.join(self._backup, str(len(self._copies)))
                    shutil.copyfile(path, self._copies[path])
        self._stamps = {path: _stamp(path) for path in (*self._entries, *self._copies)}
        self._written: set[str] = set()
        self._trials = 0

    def restore(self) -> int:
        """Returns how many changed. A large tree is checked whole only now and then."""
        everything = len(self._stamps) <= _ALWAYS_WATCHED or self._trials < 5
        everything = everything or self._trials % _FULL_CHECK_EVERY == 0
        self._trials += 1
        paths = self._stamps if everything else sorted(self._written)
        changed = [path for path in paths if _stamp(path) != self._stamps[path]]
        for path in changed:
            with suppress(OSError):
                self._put_back(path)
        self._written.update(changed)
        self._stamps.update({path: _stamp(path) for path in changed})
        return len(changed)

    def _put_back(self, path: str) -> None:
        if path in self._copies:
            with open(self._copies[path], "rb") as copy, open(path, "ab") as file:
                file.truncate(0)
                shutil.copyfileobj(copy, file)
            os.utime(path, ns=(0, 0))  # So that the next write shows, however coarse the clock.
            return
        os.makedirs(path, exist_ok=True)
        for name in set(os.listdir(path)) - self._entries[path] - _SKIPPED:
            added = os.path.join(path, name)
            if os.path.isdir(added) and not os.path.islink(added):
                shutil.rmtree(added)
            else:
                os.unlink(added)

    def close(self) -> None:
        shutil.rmtree(self._backup, ignore_errors=True)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size
