"""Running git through GitPython, for history and commits."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autodebugger.errors import UnreachableError
from autodebugger.repos import GIT, REDIRECTS, no_git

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


def try_git(folder: Path, *arguments: str, env: dict[str, str] | None = None) -> GitAnswer:
    """Run a git command that may fail."""
    try:
        # GitPython is slow to import, and refuses to where there is no git.
        from git import Git, GitCommandNotFound
    except ImportError as error:
        raise no_git(folder) from error
    # It would give the user's hooks the C locale. Its LANGUAGE keeps git's own messages English.
    env = {"LC_ALL": os.environ.get("LC_ALL", ""), **(env or {})}
    command = [*GIT, "-C", str(folder), *arguments]
    # GitPython can add variables to a command's environment, but cannot take any out.
    if inherited := [name for name in REDIRECTS if name in os.environ and name not in env]:
        command = ["env", *(word for name in inherited for word in ("-u", name)), *command]
    try:
        # Given a folder that is gone, it would run in the current one. And after Ctrl-C, the thread
        # of its `kill_after_timeout` would keep us from exiting until that time is up.
        started = Git().execute(command, as_process=True, env=env)
    except GitCommandNotFound as error:
        raise no_git(folder) from error
    assert started.proc
    with started.proc as process:
        try:
            data, errors = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            return GitAnswer(False, b"", f"It did not finish in {TIMEOUT} s.")
        finally:
            if process.poll() is None:
                _end_with_its_hooks(process.pid)
    return GitAnswer(process.returncode == 0, data, errors.decode(errors="replace").strip())


def run_git(folder: Path, *arguments: str) -> GitAnswer:
    """Run a git command that should succeed."""
    answer = try_git(folder, *arguments)
    if not answer.ok:
        raise UnreachableError(f"git failed in {folder}: {answer.output}")
    return answer


def _end_with_its_hooks(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        git = psutil.Process(pid)
        hooks = git.children(recursive=True)
        git.terminate()  # On this signal it removes its lock files.
        for hook in hooks:
            with suppress(psutil.Error):
                hook.kill()
