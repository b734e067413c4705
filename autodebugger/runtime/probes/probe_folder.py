"""Watches the probe folder by polling: that works on every file system, and for a ConfigMap."""

from __future__ import annotations

import os
import stat

from ..control.trust import distrust

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..control.config import Config

    Version = tuple[int, int, int, int]
    """A file's modification time first, then whatever else shows that it has changed."""

MAX_PROBES = 200


class ProbeFolder:
    def __init__(self, config: Config) -> None:
        self._path = config.probes
        self._repo = config.repo
        self._access: tuple[int, int, int] | None = None
        self._distrust = ""
        self.problem = ""

    def files(self) -> dict[str, Version]:
        """The probe files by name. A folder that is missing or not to be trusted has none."""
        self.problem = ""
        try:
            names = sorted(filter(_is_probe, os.listdir(self._path)))
            if names and not self._trusted():
                self.problem = f"The probe folder is refused. {self._distrust}"
                return {}
        except FileNotFoundError:
            return {}
        except OSError as error:
            self.problem = f"Cannot read the probe folder {self._path}: {error.strerror}."
            return {}
        if len(names) > MAX_PROBES:
            self.problem = f"Only the first {MAX_PROBES} probe files are read. Delete some."
        files = {}
        for name in names[:MAX_PROBES]:
            try:
                # This follows links, so a ConfigMap's swap of `..data` shows as a new inode.
                found = os.stat(os.path.join(self._path, name))
            except OSError:
                continue
            if stat.S_ISREG(found.st_mode):
                files[name] = (found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino)
        return files

    def read(self, name: str, most: int) -> bytes:
        path = os.path.join(self._path, name)
        with open(path, "rb") as file:
            if reason := distrust(path, os.fstat(file.fileno()), self._repo):
                raise PermissionError(reason)
            return file.read(most)

    def _trusted(self) -> bool:
        found = os.stat(self._path)
        access = (found.st_ino, found.st_mode, found.st_uid)
        if access != self._access:
            self._distrust = distrust(self._path, found, self._repo)
            self._access = access
        return not self._distrust


def _is_probe(name: str) -> bool:
    return name.lower().endswith(".json") and not name.startswith(".")
