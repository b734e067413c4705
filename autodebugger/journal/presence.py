"""Whether a process on this machine is working on a run. A journal cannot say: a run that was
killed ends like one that is thinking."""

import atexit
from contextlib import suppress
from pathlib import Path

import psutil

from autodebugger.support.home import remember, state_path


def note_presence(repo: Path, run_id: str) -> None:
    """This process has the run from now on."""
    if remember(state_path("working", repo, run_id), _identity(psutil.Process())):
        atexit.register(withdraw_presence, repo, run_id)


def withdraw_presence(repo: Path, run_id: str) -> None:
    """This process has the run no longer."""
    note = state_path("working", repo, run_id)
    with suppress(OSError):
        if note.read_bytes() == _identity(psutil.Process()):
            note.unlink()


def is_attended(repo: Path, run_id: str, *, elsewhere: bool = False) -> bool:
    """With `elsewhere`, this process does not count."""
    try:
        noted = state_path("working", repo, run_id).read_bytes()
        process = psutil.Process(int(noted.partition(b" ")[0]))
        if elsewhere and process == psutil.Process():
            return False
        return noted == _identity(process) and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, ValueError, psutil.Error):
        return False


def _identity(process: psutil.Process) -> bytes:
    """With its start, because a pid is used again."""
    return f"{process.pid} {process.create_time() - psutil.boot_time():.1f}".encode()
