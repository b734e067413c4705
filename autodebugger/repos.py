"""Finding the git repo that a folder is in, and asking git about it without GitPython.

History and commits go through `codebase/git.py`. This is for the layers below that, and for the
paths on which GitPython's import would be felt.
"""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from autodebugger.errors import InputError, UnreachableError

# A repo may be someone else's, and `core.fsmonitor` names a program to run. Without optional
# locks, `git status` leaves the user's index as it is.
GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")
REDIRECTS = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"),
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)
"""Inherited from a git hook or alias, these would aim our commands at the user's own index, or
change which files a path stands for."""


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


def unredirected_environment() -> dict[str, str]:
    """Ours, for a program that may run git in a folder of our choice."""
    return {name: value for name, value in os.environ.items() if name not in REDIRECTS}


def git_output(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    """What a git command prints. Raises `UnreachableError` if it fails."""
    try:
        done = subprocess.run(
            [*GIT, "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**unredirected_environment(), **(env or {})},
        )
    except OSError as error:
        raise no_git(folder) from error
    if done.returncode:
        raise UnreachableError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def listed_files(folder: Path, *options: str) -> list[str]:
    """The entries of `git ls-files`."""
    return git_output(folder, "ls-files", "-z", *options).split("\0")[:-1]


def no_git(folder: Path) -> UnreachableError:
    return UnreachableError(f"Cannot run git in {folder}.", "Install git, and put it on PATH.")
