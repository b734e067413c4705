"""Running git: directly to list files, and through GitPython for history and commits."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from autodebugger.errors import UnreachableError

TIMEOUT = 600
MAX_OUTPUT = 4000
MAX_WALKED = 20_000
_IS_WALKED = re.compile(r"(?!\.|node_modules$|__pycache__$).*")

# A repo may be someone else's, and `core.fsmonitor` names a program to run. Without optional
# locks, `git status` leaves the user's index as it is.
_GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class GitAnswer:
    ok: bool
    data: bytes
    errors: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.data).strip()

    @property
    def output(self) -> str:
        """The end of all that git and its hooks printed."""
        output = f"{self.data.decode(errors='replace').strip()}\n{self.errors}".strip()
        return output if len(output) <= MAX_OUTPUT else f"…{output[-MAX_OUTPUT:]}"


def try_git(folder: Path, *arguments: str, env: dict[str, str] | None = None) -> GitAnswer:
    """Run a git command that may fail."""
    _forget_other_repos()
    try:
        # GitPython is slow to import, and refuses to where there is no git.
        from git import Git, GitCommandNotFound
    except ImportError as error:
        raise _no_git(folder) from error
    try:
        status, data, errors = Git(folder).execute(
            [*_GIT, *arguments],
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
            kill_after_timeout=None if sys.platform == "win32" else TIMEOUT,
            env=env,
        )
    except GitCommandNotFound as error:
        raise _no_git(folder) from error
    return GitAnswer(status == 0, data, errors.strip())


def run_git(folder: Path, *arguments: str) -> GitAnswer:
    """Run a git command that should succeed."""
    answer = try_git(folder, *arguments)
    if not answer.ok:
        raise UnreachableError(f"git failed in {folder}: {answer.output}")
    return answer


def list_files(folder: Path) -> list[str]:
    """What git tracks or would add. It is on the path of every look-up, so it skips GitPython."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return list(islice(_walk(folder), MAX_WALKED))
    _forget_other_repos()
    command = [*_GIT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise _no_git(folder) from error
    if done.returncode:
        raise UnreachableError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _walk(root: Path) -> Iterator[str]:
    """For a folder that has no git: all but what is hidden or installed."""
    for folder, folders, names in os.walk(root):
        installed = "pyvenv.cfg" in names
        folders[:] = [] if installed else sorted(filter(_IS_WALKED.fullmatch, folders))
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))


def _forget_other_repos() -> None:
    # Inherited from a git hook or alias, these would aim our commands at the user's own index.
    # GitPython can add variables to a command's environment, but cannot take any out.
    for name in _REDIRECTS:
        os.environ.pop(name, None)


def _no_git(folder: Path) -> UnreachableError:
    return UnreachableError(f"Cannot run git in {folder}.", "Install git, and put it on PATH.")
