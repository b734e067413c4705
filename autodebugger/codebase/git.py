"""Running git, for the look-ups that must not pay for importing GitPython."""

import os
import subprocess
from pathlib import Path

from autodebugger.errors import UnreachableError

# Set inside a git hook or alias, these would point our commands at another repo or index.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTS}


def read_git(repo: Path, *arguments: str) -> bytes:
    """Return the output of a git command that only reads."""
    # A repo may be someone else's, and `core.fsmonitor` names a program to run.
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(
            command, cwd=repo, env=git_environment(), stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise UnreachableError(
            f"Cannot run git in {repo}: {error.strerror}.", "Install git, and put it on PATH."
        ) from error
    if done.returncode:
        raise UnreachableError(f"git failed in {repo}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout
