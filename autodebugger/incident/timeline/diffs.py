"""What a diff has to do with a failure: the places and names that both have."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autodebugger.incident.logs.records import LoggedFrame
from autodebugger.incident.timeline.signals import Tie
from autodebugger.support.plaintext import one_line

_INERT = re.compile(
    r"(^|/)(docs?|tests?|\.github|runbooks)/|\.(md|rst|png|jpg|svg)$|(^|/)test_[^/]*$"
    r"|(^|/)(README|LICENSE|CHANGELOG|AUTHORS|\.gitignore)[^/]*$"
)
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")
_NEAR = 10
"""Lines between a change and a frame, within which the one may have broken the other."""
_SHOWN = 4


@dataclass
class Hunk:
    commit: str
    file: str
    line: int
    added: list[tuple[int, str]] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def hunks(commit: str, diff: str) -> Iterator[Hunk]:
    file, number, hunk = "", 0, None
    for line in diff.splitlines():
        if line.startswith("diff --git "):
            file, hunk = line.rpartition(" b/")[2].rstrip('"'), None
        elif header := _HUNK.match(line):
            number = int(header[1])
            yield (hunk := Hunk(commit, file, number))
        elif hunk and line.startswith("-"):
            hunk.removed.append(line[1:])
        elif hunk and line[:1] in ("+", " "):
            hunk.added += [(number, line[1:])] * line.startswith("+")
            number += 1


def is_inert(file: str) -> bool:
    """A document or a test, which cannot change what the service does."""
    return bool(_INERT.search(file))


def connect(
    files: Sequence[str],
    changed: Sequence[Hunk],
    frames: Sequence[LoggedFrame],
    names: Sequence[str],
) -> Tie:
    """`frames` are the project's own, innermost last. `names` are the most telling first."""
    if not files:
        unknown = "What it changed is not in the history."
        return Tie(summary=unknown, changes_behaviour=None, related=None)
    acting = [file for file in files if not is_inert(file)]
    listed = ", ".join((acting or files)[:3]) + (", …" if len(acting or files) > 3 else "")
    if not acting:
        inert = f"It touches only documents and tests: {listed}."
        return Tie(summary=inert, changes_behaviour=False, related=False)
    changed = [hunk for hunk in changed if not is_inert(hunk.file)]
    if found := next(_ties(changed, frames, names), None):
        return found
    if frames or names:
        apart = f"It changes {listed}, and nothing there that the failure names or passes through."
        return Tie(summary=apart, changes_behaviour=True, related=False)
    return Tie(summary=f"It changes {listed}.", changes_behaviour=True, related=None)


def _ties(
    changed: Sequence[Hunk], frames: Sequence[LoggedFrame], names: Sequence[str]
) -> Iterator[Tie]:
    for name in names:
        word = re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", re.IGNORECASE)
        for hunk in changed:
            added = [(number, text) for number, text in hunk.added if word.search(text)]
            removed = [text for text in hunk.removed if word.search(text)]
            if added or removed:
                yield _tie(hunk, added or hunk.added, removed or hunk.removed, f"names {name}")
    for depth, frame in enumerate(reversed(frames)):
        for hunk in changed:
            if _same_file(frame.file, hunk.file):
                # Every request passes the outer frames, so there only the very line counts.
                reach = 0 if depth else _NEAR
                numbers = [number for number, _ in hunk.added] or [hunk.line + 3]
                if any(abs(number - frame.line) <= reach for number in numbers):
                    near = sorted(hunk.added, key=lambda added: abs(added[0] - frame.line))
                    yield _tie(hunk, near, hunk.removed, "is where the traceback leads")


def _tie(hunk: Hunk, added: Sequence[tuple[int, str]], removed: Sequence[str], why: str) -> Tie:
    new = tuple(one_line(text, 200) for _, text in added if text.strip())[:_SHOWN]
    old = tuple(one_line(text, 200) for text in removed if text.strip())[:_SHOWN]
    if old and new:
        what = f"changes `{old[0]}` to `{new[0]}`"
    else:
        what = (
            ("removes " if old else "")
            + ("adds " if new else "")
            + ", ".join(f"`{t}`" for t in old + new)
        )
    return Tie(
        summary=f"Its change to {hunk.file} {why}: it {what.strip() or 'moves blank lines'}.",
        changes_behaviour=True,
        related=True,
        commit=hunk.commit,
        file=hunk.file,
        line=added[0][0] if added else hunk.line,
        added=new,
        removed=old,
    )


def _same_file(logged: str, changed: str) -> bool:
    parts = PurePosixPath(changed).parts
    return PurePosixPath(logged.replace("\\", "/")).parts[-len(parts) :] == parts
