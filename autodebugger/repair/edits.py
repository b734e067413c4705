"""A patch from edits that are old text and new text."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, Field

from autodebugger.codebase.files import inside_repo, repo_files
from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.codebase.text import Edit, SourceFile
from autodebugger.support.errors import InputError, RefusedError
from autodebugger.support.git import try_git
from autodebugger.support.redaction import MARK

MAX_FILE_BYTES = 8 * 2**20


class Replacement(BaseModel, extra="forbid"):
    file: str = Field(description="The path, relative to the repo.")
    old: str = Field(
        description="Text that occurs once in the file, with its indentation. Empty for a new file."
    )
    new: str = Field(description="What replaces it.")


def patch_of(repo: Path, tree: Path, replacements: Iterable[Replacement]) -> Patch:
    """Make the replacements in order, on the files in `tree`, which is a copy of `repo`."""
    before: dict[str, bytes | None] = {}
    after: dict[str, bytes | None] = {}
    for replacement in replacements:
        path = inside_repo(repo, replacement.file)
        if path not in before:
            before[path] = after[path] = _read(repo, tree, path)
        after[path] = _replaced(repo, path, after[path], replacement)
    changed = [path for path in sorted(before) if before[path] != after[path]]
    if not changed:
        raise InputError("The edits change nothing.", "Give `new` text that differs from `old`.")
    return Patch(tuple(FileChange(path, before[path], after[path]) for path in changed))


def _read(repo: Path, tree: Path, path: str) -> bytes | None:
    if try_git(repo, "check-ignore", "--quiet", "--", path).ok:
        raise RefusedError(
            f"{path} is ignored by git, so no commit could hold a change to it.",
            "Change the repo's own code; a fault in a dependency is named, not patched.",
        )
    file = tree / path
    if file.is_dir() or any(parent.is_file() for parent in file.parents):
        raise InputError(f"{path} cannot be a file: a folder or a file is in its way.")
    if file.exists() and file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB, too large to patch.")
    return file.read_bytes() if file.exists() else None


def _replaced(repo: Path, path: str, data: bytes | None, replacement: Replacement) -> bytes:
    old, new = (text.replace("\r\n", "\n") for text in (replacement.old, replacement.new))
    if data is None and old:
        files = repo_files(repo)
        near = [name for name in files if name.endswith(f"/{path}")]
        near = near or difflib.get_close_matches(path, files)
        raise InputError(
            f"There is no file {path}.",
            f"Try: {', '.join(near[:5])}." if near else "To make one, leave `old` empty.",
        )
    source = SourceFile(path, data or b"")
    if not old and source.text:
        raise InputError(f"{path} exists already.", "Give the text to replace as `old`.")
    if MARK in old + new and MARK not in source.text:
        raise InputError(
            f"The edit of {path} holds {MARK}, which stands for a secret that you were not shown.",
            "Edit around that text.",
        )
    start = source.text.find(old)
    if start < 0:
        raise _not_found(repo, source, old)
    if old and (second := source.text.find(old, start + 1)) >= 0:
        raise InputError(
            f"`old` occurs more than once in {path}: "
            f"at lines {source.line_at(start)} and {source.line_at(second)}.",
            "Add a neighbouring line to `old` and `new`.",
        )
    return source.edited([Edit(path, start, start + len(old), new)])


def _not_found(repo: Path, source: SourceFile, old: str) -> InputError:
    now = repo / source.path
    if now.is_file() and old in SourceFile(source.path, now.read_bytes()).text:
        return InputError(
            f"`old` is not in {source.path} as the replica has it: an earlier edit of this call "
            "replaced it, or the file changed after the run copied it.",
            "Give the edit against the file as it was, or restart the service and begin a new run.",
        )
    wanted = [line.strip() for line in old.strip().split("\n")]
    longest = max(wanted, key=len)
    lines = [line.strip() for line in source.lines]
    near = difflib.get_close_matches(longest[:300], [line[:300] for line in lines], 1, 0.5)
    if not near:
        return InputError(f"`old` is not in {source.path}.", "Read the file, and copy the text.")
    first = max(0, [line[:300] for line in lines].index(near[0]) - wanted.index(longest))
    shown = "\n".join(source.lines[first : first + min(len(wanted), 20)])
    return InputError(
        f"`old` is not in {source.path}.", f"The nearest text is at line {first + 1}:\n{shown}"
    )
