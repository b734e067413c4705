"""Finding the git repo that a folder is in, and running git there."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.programs import GIT_REDIRECTS, end_tree

# A repo may be someone else's, and `core.fsmonitor` names a program to run. Without optional
# locks, `git status` leaves the user's index as it is.
GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")
TIMEOUT = 600
MAX_OUTPUT = 4000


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


class NoRepoError(UnreachableError):
    """A folder, or a service that was found, is in no git repo."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            problem,
            "Name the service's repo with --repo, or run `git init` there and commit the code.",
        )


def working_tree(path: Path) -> Path | None:
    """The top of the working tree that holds `path`."""
    path = path.resolve()
    return next((each for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def find_repo(folder: Path) -> Path:
    """`working_tree`, for a folder that must have one."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Name the service's repo with --repo.")
    if found := working_tree(folder):
        return found
    raise NoRepoError(f"{folder.resolve()} is not in a git repo.")


def try_git(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, terminal: bool = True
) -> GitAnswer:
    """Run a git command that may fail. Without the `terminal`, nothing below it can ask there."""
    try:
        # GitPython is slow to import, and refuses to where there is no git.
        from git import Git, GitCommandNotFound
    except ImportError as error:
        raise _no_git(folder) from error
    # It would give the user's hooks the C locale. Its LANGUAGE keeps git's own messages English.
    env = {"LC_ALL": os.environ.get("LC_ALL", ""), **(env or {})}
    command = [*GIT, "-C", str(folder), *arguments]
    # GitPython can add variables to a command's environment, but cannot take any out.
    if inherited := [name for name in GIT_REDIRECTS if name in os.environ and name not in env]:
        command = ["env", *(word for name in inherited for word in ("-u", name)), *command]
    try:
        # Given a folder that is gone, it would run in the current one. And after Ctrl-C, the thread
        # of its `kill_after_timeout` would keep us from exiting until that time is up.
        started = Git().execute(command, as_process=True, env=env, start_new_session=not terminal)
    except GitCommandNotFound as error:
        raise _no_git(folder) from error
    assert started.proc
    with started.proc as process:
        try:
            data, errors = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            return GitAnswer(False, b"", f"It did not finish in {TIMEOUT} s.")
        finally:
            if process.poll() is None:
                end_tree(process)
    return GitAnswer(process.returncode == 0, data, errors.decode(errors="replace").strip())


def run_git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> GitAnswer:
    """Run a git command that should succeed."""
    answer = try_git(folder, *arguments, env=env)
    if not answer.ok:
        raise UnreachableError(f"git failed in {folder}: {answer.output}")
    return answer


def git_output(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    """All that a git command prints, with the spaces at its ends."""
    return os.fsdecode(run_git(folder, *arguments, env=env).data)


def listed_files(folder: Path, *options: str) -> list[str]:
    """The entries of `git ls-files`."""
    return git_output(folder, "ls-files", "-z", *options).split("\0")[:-1]


def _no_git(folder: Path) -> UnreachableError:
    return UnreachableError(f"Cannot run git in {folder}.", "Install git, and put it on PATH.")
