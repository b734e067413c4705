"""Questions to a repo's history. None of them changes a file, a ref or the index."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from autodebugger.support.errors import InputError
from autodebugger.support.git import run_git, try_git

MAX_COMMITS = 20_000
_FORMAT = ("--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H%n%ct%n%an%n%s")


@dataclass(frozen=True)
class LoggedCommit:
    sha: str
    time: datetime
    author: str
    subject: str


def resolve(repo: Path, name: str) -> str | None:
    found = try_git(repo, "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")
    return found.text if found.ok else None


def is_in_head(repo: Path, commit: str) -> bool:
    return try_git(repo, "merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD").ok


def described(repo: Path, commits: Sequence[str]) -> list[LoggedCommit]:
    return _log(repo, "--no-walk=unsorted", *commits, "--") if commits else []


def latest_changes(repo: Path, file: str, most: int) -> list[LoggedCommit]:
    # With `log.follow`, `log.showRoot` decides whether the first commit is listed.
    return _log(repo, f"--max-count={most}", "--no-merges", "--root", "--", f":(literal){file}")


def last_change(repo: Path, file: str, line: int) -> str | None:
    """The commit that a line of the working tree comes from; empty if none, `None` if unknown."""
    asked = ("--no-textconv", "--porcelain", f"-L{line},+1", "--", file)
    blamed = try_git(repo, "blame", *asked)
    # A global `blame.ignoreRevsFile` names a file that many repos lack.
    if not blamed.ok and "object name list" in blamed.errors:
        blamed = try_git(repo, "blame", "--no-ignore-revs-file", *asked)
    if not blamed.ok:
        return "" if "no such path" in blamed.errors else None
    commit = blamed.text.partition(" ")[0]
    return commit if commit.strip("0") else ""


def changed_files(repo: Path, commit: str) -> list[str]:
    """For a merge, against its first parent."""
    listed = try_git(repo, "diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit, "--")
    return [name for name in os.fsdecode(listed.data).split("\0") if name]


def commits_after(repo: Path, good: str) -> dict[str, list[str]]:
    """Those of HEAD that `good` lacks, with their parents, which come before them."""
    options = ("--parents", "--topo-order", f"--max-count={MAX_COMMITS + 1}")
    lines = run_git(repo, "rev-list", *options, f"{good}..HEAD", "--").text.splitlines()
    if len(lines) > MAX_COMMITS:
        raise InputError(
            f"More than {MAX_COMMITS:,} commits follow {good[:12]}.", "Name a later good commit."
        )
    return {commit: parents for commit, *parents in map(str.split, reversed(lines))}


class Bisection:
    """Narrows down the first bad commit. It begins with the last one known to be bad."""

    def __init__(self, parents: Mapping[str, Iterable[str]]) -> None:
        # Sets of commits are bit masks, since each commit has the set of its ancestors.
        self._bits = {commit: 1 << n for n, commit in enumerate(parents)}
        self._reach: dict[str, int] = {}
        for commit, earlier in parents.items():
            self._reach[commit] = self._bits[commit]
            for parent in earlier:
                self._reach[commit] |= self._reach.get(parent, 0)
        self._bad = [*parents][-1]
        self._open = self._reach[self._bad]
        self._skipped: set[str] = set()

    @property
    def candidates(self) -> list[str]:
        """The commits that may be the first bad one, oldest first."""
        return [commit for commit, bit in self._bits.items() if bit & self._open]

    def next(self) -> str | None:
        """The commit that halves the rest best, away from those that could not be judged."""
        sizes = {c: (self._reach[c] & self._open).bit_count() for c in self.candidates}
        avoided = {0, len(sizes), *(sizes[c] for c in self._skipped if c in sizes)}
        untried = (c for c in sizes if c != self._bad and c not in self._skipped)
        return max(untried, key=lambda c: min(abs(sizes[c] - n) for n in avoided), default=None)

    def mark(self, commit: str, result: str) -> None:
        if result == "bad":
            self._bad, self._open = commit, self._open & self._reach[commit]
        elif result == "good":
            self._open &= ~self._reach[commit]
        else:
            self._skipped.add(commit)


def _log(repo: Path, *arguments: str) -> list[LoggedCommit]:
    entries = try_git(repo, "log", *_FORMAT, *arguments).data.decode(errors="replace").split("\0")
    fields = (entry.split("\n", 3) for entry in entries if entry)
    return [
        LoggedCommit(sha, datetime.fromtimestamp(int(time or 0), UTC), author, subject)
        for sha, time, author, subject in fields
    ]
