"""Patches on disk: one file for `git apply`, and one from which a later process restores it."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal, Self

from pydantic import BaseModel

from autodebugger.codebase.files import inside_repo
from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.support.errors import InputError, UnreachableError, refuse_newer
from autodebugger.support.git import try_git
from autodebugger.support.redaction import Redactor
from autodebugger.support.storage import Exact, save_json
from autodebugger.verify.verdict import Doubt, DoubtKind, in_words

FORMAT: Final = 1
_WITHOUT_CONTEXT = "A secret lies next to a change: use `git apply --unidiff-zero`.\n\n"


@dataclass(frozen=True)
class Kept:
    """A patch, and what the verifier has added to it."""

    patch: Patch
    test: FileChange | None = None
    doubts: tuple[Doubt, ...] = ()
    """Those of whoever found it. The checks find their own again."""
    verified_on: str = ""
    """The commit that it was replayed on; empty when that was a tree with uncommitted edits."""

    @property
    def with_test(self) -> Patch:
        return Patch((*self.patch.changes, *filter(None, [self.test])))


class _Hunk(BaseModel):
    """Lines as Latin-1, which holds any bytes."""

    before_line: int
    after_line: int
    old: list[str]
    new: list[str]


class _File(BaseModel):
    """Only the lines that change: the rest of a source file may hold a secret."""

    path: str
    before: str | None
    after: str | None
    hunks: list[_Hunk]

    @classmethod
    def of(cls, change: FileChange) -> Self:
        old, new = _lines(change.before), _lines(change.after)
        hunks = [
            _Hunk(before_line=a, after_line=c, old=old[a:b], new=new[c:d])
            for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
        ]
        before, after = _digest(change.before), _digest(change.after)
        return cls(path=change.path, before=before, after=after, hunks=hunks)

    def restored(self, repo: Path, saved: Path) -> FileChange:
        """Rebuild both sides from the repo, which may hold either by now."""
        for data in self._versions(repo):
            lines = _lines(data)
            if _digest(data) == self.before:
                for hunk in reversed(self.hunks):
                    lines[hunk.before_line : hunk.before_line + len(hunk.old)] = hunk.new
                return FileChange(self.path, data, _joined(lines, self.after))
            if _digest(data) == self.after:
                for hunk in reversed(self.hunks):
                    lines[hunk.after_line : hunk.after_line + len(hunk.new)] = hunk.old
                return FileChange(self.path, _joined(lines, self.before), data)
        raise InputError(
            f"{self.path} has changed since the patch was made.",
            f"Debug again, or try `git apply {saved}`.",
        )

    def _versions(self, repo: Path) -> Iterator[bytes | None]:
        yield None
        file = repo / inside_repo(repo, self.path)
        if file.is_file():
            yield file.read_bytes()
        yield try_git(repo, "cat-file", "--filters", f"HEAD:{self.path}").data


class _Stored(BaseModel):
    format: Literal[1] = FORMAT
    files: list[_File]
    test: _File | None
    doubt: str
    verified_on: str


def patch_file(folder: Path, patch_id: str) -> Path:
    """The fix and its test, for `git apply`."""
    return folder / f"{patch_id}.patch"


def save(folder: Path, kept: Kept, redactor: Redactor) -> None:
    """The lines that change are exact, since they must apply. Nothing else holds a secret."""
    stored = {
        "format": FORMAT,
        "files": Exact([_File.of(change).model_dump() for change in kept.patch.changes]),
        "test": Exact(_File.of(kept.test).model_dump() if kept.test else None),
        "doubt": in_words(kept.doubts),
        "verified_on": kept.verified_on,
    }
    file = patch_file(folder, kept.patch.id)
    try:
        file.write_bytes(_for_git(kept.with_test.changes, redactor).encode("latin-1"))
        save_json(file.with_suffix(".patch.json"), stored, redactor)
    except OSError as error:
        raise UnreachableError(
            f"Cannot save the patch in {folder}: {error.strerror}.", "Check that the disk has room."
        ) from error


def saved_ids(folder: Path) -> list[str]:
    return sorted(file.name.partition(".")[0] for file in folder.glob("*.patch.json"))


def load(folder: Path, patch_id: str, repo: Path) -> Kept:
    file = patch_file(folder, patch_id)
    try:
        document = json.loads(file.with_suffix(".patch.json").read_bytes())
        refuse_newer(document, FORMAT, f"The saved patch {patch_id}")
        stored = _Stored.model_validate(document)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"The saved patch {patch_id} cannot be read.", f"Try `git apply {file}`."
        ) from error
    patch = Patch(tuple(each.restored(repo, file) for each in stored.files))
    if patch.id != patch_id:
        raise InputError(f"The saved patch {patch_id} was changed after it was verified.")
    test = stored.test.restored(repo, file) if stored.test else None
    doubts = (Doubt(DoubtKind.SAVED, stored.doubt),) if stored.doubt else ()
    return Kept(patch, test, doubts, stored.verified_on)


def _for_git(changes: Sequence[FileChange], redactor: Redactor) -> str:
    """With as many lines of context as hold no secret."""
    for context in (3, 2, 1):
        diff = "".join(_git_diff(change, context) for change in changes)
        around = (line[1:] for line in _lines(diff.encode("latin-1")) if line[0] == " ")
        shown = "".join(around).encode("latin-1").decode(errors="replace")
        if redactor.text(shown) == shown:
            return diff
    return _WITHOUT_CONTEXT + "".join(_git_diff(change, 0) for change in changes)


def _git_diff(change: FileChange, context: int) -> str:
    old, new = (_quoted(f"{side}/{change.path}") for side in "ab")
    lines = [f"diff --git {old} {new}\n"]
    if change.before is None:
        old = "/dev/null"
        lines.append("new file mode 100644\n")
    elif change.after is None:
        new = "/dev/null"
        lines.append("deleted file mode 100644\n")
    for line in difflib.unified_diff(
        _lines(change.before), _lines(change.after), old, new, n=context
    ):
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)


def _quoted(path: str) -> str:
    if re.fullmatch(r"[\w./+-]+", path, re.ASCII):
        return path
    raw = path.encode(errors="surrogateescape").decode("latin-1")
    return '"' + re.sub(r'[^ -~]|["\\]', lambda found: f"\\{ord(found[0]):03o}", raw) + '"'


def _lines(data: bytes | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", (data or b"").decode("latin-1"))


def _joined(lines: list[str], digest: str | None) -> bytes | None:
    return None if digest is None else "".join(lines).encode("latin-1")


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()
