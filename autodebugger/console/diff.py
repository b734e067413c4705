"""Showing a patch: coloured in the terminal, or in the program that `AD_BC_PATH` names."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import PurePosixPath

from rich.console import Console
from rich.text import Text

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.settings import Settings
from autodebugger.support.plaintext import plain
from autodebugger.support.scratch import scratch_folder

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_WORD = re.compile(r"\w+|\s+|.")
_STYLES = {"header": "bold", "@": "cyan", "-": "red", "+": "green"}
_LONGEST_MARKED_LINE = 500


def show_diff(console: Console, patch_or_diff: Patch | str, settings: Settings) -> None:
    """Show a patch, or the text of a unified diff."""
    diff = patch_or_diff if isinstance(patch_or_diff, str) else patch_or_diff.diff()
    if settings.bc_path:
        patch = _excerpts(diff) if isinstance(patch_or_diff, str) else patch_or_diff
        try:
            _open_in(settings.bc_path, patch, console)
            return
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            warning = f"Cannot run AD_BC_PATH ({settings.bc_path}): {reason}. Here is the diff."
            console.print(Text(plain(warning), style="yellow"))
    console.print(coloured(diff), soft_wrap=True)


def coloured(diff: str) -> Text:
    """The diff in colour, with the words that changed marked in each rewritten line."""
    lines: list[Text] = []
    removed: list[Text] = []
    for kind, group in groupby(_lines(diff), key=lambda line: line[0]):
        block = [Text(plain(line), style=_STYLES.get(kind, "")) for _, line in group]
        if kind == "+" and len(block) == len(removed):
            for old, new in zip(removed, block, strict=True):
                _mark_changes(old, new)
        removed = block if kind == "-" else []
        lines += block
    return Text("\n").join(lines)


def _lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line with its kind. Only counting tells a header from a removed `-- comment`."""
    old = new = 0
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if line.startswith("\\"):
            yield "note", line
        elif old > 0 or new > 0:
            kind = line[:1] or " "
            old -= kind != "+"
            new -= kind != "-"
            yield kind, line
        elif hunk := _HUNK.match(line):
            old, new = (int(size or 1) for size in hunk.groups())
            yield "@", line
        else:
            yield "header", line


def _mark_changes(old: Text, new: Text) -> None:
    if max(len(old), len(new)) > _LONGEST_MARKED_LINE:
        return
    old_words, new_words = (_WORD.findall(line.plain[1:]) for line in (old, new))
    matcher = SequenceMatcher(None, old_words, new_words, autojunk=False)
    if matcher.ratio() < 0.5:
        return
    for kind, *span in matcher.get_opcodes():
        if kind != "equal":
            for line, words, ends in ((old, old_words, span[:2]), (new, new_words, span[2:])):
                start, end = (1 + len("".join(words[:at])) for at in ends)
                line.stylize("reverse", start, end)


def _excerpts(diff: str) -> Patch:
    """The two sides of a diff's hunks, for a program that compares files."""
    files: list[tuple[str, list[str], list[str]]] = []
    old_name = ""
    for kind, line in _lines(diff):
        if kind == "header" and line.startswith("--- "):
            old_name = line[4:]
        elif kind == "header" and line.startswith("+++ "):
            files.append((old_name if line == "+++ /dev/null" else line[4:], [], []))
        elif files and kind in ("@", " ", "-", "+"):
            for side, other in zip(files[-1][1:], "+-", strict=True):
                if kind != other:
                    side.append(f"{line if kind == '@' else line[1:]}\n")
    return Patch(
        tuple(
            FileChange(name, *("".join(side).encode(errors="replace") for side in sides))
            for name, *sides in files
        )
    )


def _open_in(program: str, patch: Patch, console: Console) -> None:
    """Run `PROGRAM BEFORE AFTER` on copies of each file, and wait for it."""
    # A whole path comes first, because "Beyond Compare" has a space in it.
    whole = shutil.which(os.path.expanduser(program))
    command = [whole] if whole else [os.path.expanduser(word) for word in shlex.split(program)]
    with scratch_folder() as folder:
        for change in patch.changes:
            sides = []
            for side, data in (("before", change.before), ("after", change.after)):
                file = folder / side / PurePosixPath(change.path).name
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(data or b"")
                sides.append(str(file))
            # Its exit status is no failure: most of these programs use it for "they differ".
            if console.is_terminal:
                subprocess.run([*command, *sides], stdout=2 if console.stderr else None)
                continue
            done = subprocess.run([*command, *sides], stdin=subprocess.DEVNULL, capture_output=True)
            output = (done.stdout + done.stderr).decode(errors="replace").replace("\r\n", "\n")
            console.print(Text(plain(output)), soft_wrap=True, end="")
