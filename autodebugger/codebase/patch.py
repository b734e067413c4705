"""A patch: files before and after, byte for byte."""

import difflib
import hashlib
import io
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

from autodebugger.codebase.text import Edit, SourceFile

_UNENDED = "\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class FileChange:
    """One file of a patch, relative to the repo. `None` stands for no file."""

    path: str
    before: bytes | None
    after: bytes | None

    def diff(self) -> str:
        lines = difflib.unified_diff(
            self._lines(self.before),
            self._lines(self.after),
            "/dev/null" if self.before is None else f"a/{self.path}",
            "/dev/null" if self.after is None else f"b/{self.path}",
        )
        return "".join(line if line.endswith("\n") else line + _UNENDED for line in lines)

    def _lines(self, data: bytes | None) -> list[str]:
        source = SourceFile(self.path, data or b"")
        mark = "\ufeff" if source.encoding == "utf-8-sig" else ""
        return io.StringIO(mark + source.text).readlines()


@dataclass(frozen=True)
class Patch:
    """Changes to any number of files."""

    changes: tuple[FileChange, ...]

    @classmethod
    def of(cls, repo: Path, edits: Iterable[Edit]) -> Self:
        """Make the patch that applies `edits` to the files in `repo`."""
        changes = []
        for path, group in groupby(sorted(edits), key=lambda edit: edit.path):
            source = SourceFile.read(repo, path)
            changes.append(FileChange(path, source.data, source.edited(group)))
        return cls(tuple(changes))

    @property
    def id(self) -> str:
        """A short name that depends on the content alone."""
        return hashlib.sha256(repr(self.changes).encode()).hexdigest()[:8]

    def diff(self) -> str:
        """A unified diff, as text with `\\n` line endings whatever the files have."""
        return "".join(change.diff() for change in self.changes)
