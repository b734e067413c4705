"""A patch: files before and after, byte for byte."""

import difflib
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

from autodebugger.codebase.text import Edit, SourceFile


@dataclass(frozen=True)
class FileChange:
    """One file of a patch, relative to the repo. `None` stands for no file."""

    path: str
    before: bytes | None
    after: bytes | None

    def diff(self) -> str:
        before, after = (SourceFile(self.path, data or b"") for data in (self.before, self.after))
        lines = difflib.unified_diff(
            before.lines,
            after.lines,
            "/dev/null" if self.before is None else f"a/{self.path}",
            "/dev/null" if self.after is None else f"b/{self.path}",
            lineterm="",
        )
        return "".join(f"{line}\n" for line in lines)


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
        """A unified diff for people to read."""
        return "".join(change.diff() for change in self.changes)
