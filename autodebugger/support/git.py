"""Finding the git repo that a folder is in, and running git there."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from autodebugger.support.accounts import Account, is_root, owner_of
from autodebugger.support.controls import Control
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.programs import GIT_REDIRECTS, own

# A repo may be someone else's, and `core.fsmonitor` names a program to run. Without optional
# locks, `git status` leaves the user's index as it is.
GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")
TIMEOUT = 600
MAX_OUTPUT = 4000
# All that another user's git, and so their hooks, learn of root's environment.
_SHARED = re.compile(
    r"PATH|LANG|LC_\w+|TZ|SSH_AUTH_SOCK"
    r"|GIT_(SSH\w*|AUTHOR_\w+|COMMITTER_\w+|CONFIG_(\w*SYSTEM|GLOBAL))"
)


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
            f"Name the service's repo with {Control.REPO}, "
            "or run `git init` there and commit the code.",
        )


def working_tree(path: Path) -> Path | None:
    """The top of the working tree that holds `path`."""
    path = path.resolve()
    return next((each for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def find_repo(folder: Path) -> Path:
    """`working_tree`, for a folder that must have one."""
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder.", f"Name the service's repo with {Control.REPO}."
        )
    if found := working_tree(folder):
        return found
    raise NoRepoError(f"{folder.resolve()} is not in a git repo.")


def try_git(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, terminal: bool = True
) -> GitAnswer:
    """Run a git command that may fail. Without the `terminal`, nothing below it can ask there."""
    if owner := git_user(folder):
        return _answer(
            lambda: subprocess.Popen(
                [*GIT, "-C", folder.absolute(), *arguments],
                executable=_program(folder),
                env={**environment_of(owner, folder), **(env or {})},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                **owner.options,
            )
        )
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

    def begin() -> "subprocess.Popen[bytes]":
        # Given a folder that is gone, it would run in the current one. And after Ctrl-C, the thread
        # of its `kill_after_timeout` would keep us from exiting until that time is up.
        started = Git().execute(command, as_process=True, env=env, start_new_session=not terminal)
        process, started.proc = started.proc, None  # Else it ends the process when it is dropped.
        assert process
        return process

    try:
        return _answer(begin)
    except GitCommandNotFound as error:
        raise _no_git(folder) from error


def git_user(folder: Path) -> Account | None:
    """For root in another's repo, its owner: a repo's hooks and settings name programs to run."""
    top = working_tree(folder) if is_root() else None
    return owner_of(top) if top else None


def environment_of(owner: Account, folder: Path) -> dict[str, str]:
    """For git as the owner. One who has no name in git, as a service's user, commits in ours."""
    env = {name: value for name, value in os.environ.items() if _SHARED.fullmatch(name)}
    env |= {"HOME": owner.home, "LANGUAGE": "C"}
    return _borrowed_identity(owner, folder.absolute(), tuple(env.items())) | env


@cache
def _borrowed_identity(
    owner: Account, folder: Path, env: tuple[tuple[str, str], ...]
) -> dict[str, str]:
    def setting(key: str, place: str | Path, **options: Any) -> str:
        command = [_program(folder), "-C", place, "config", f"user.{key}"]
        done = subprocess.run(command, capture_output=True, cwd="/", check=False, **options)
        return os.fsdecode(done.stdout).strip()

    if setting("email", folder, env=dict(env), **owner.options):
        return {}
    ours = {key.upper(): setting(key, "/") for key in ("name", "email")}
    return {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in ours.items() if v}


def _program(folder: Path) -> str:
    if found := shutil.which("git"):
        return found
    raise _no_git(folder)


def _answer(begin: Callable[[], "subprocess.Popen[bytes]"]) -> GitAnswer:
    with ExitStack() as cleanup:
        process = own(cleanup, begin)
        try:
            data, errors = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            return GitAnswer(False, b"", f"It did not finish in {TIMEOUT} s.")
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
