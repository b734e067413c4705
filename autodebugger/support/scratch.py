"""Private temporary folders, and the locks that tell what is in use from what was left behind.

A lock ends with its process, however that ends, and the next debugger removes what it held.
Windows and some network file systems have none: there nothing counts as abandoned. filelock, which
is used where turns must be taken on every system, locks only a file of its own.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

if sys.platform != "win32":
    import fcntl

Grip = Literal["held", "busy", "unavailable"]


@contextmanager
def lock(path: Path, *, shared: bool = False, wait: float = 0.0) -> Iterator[Grip]:
    """Try for `wait` seconds to lock `path`, until the block ends. It follows a rename."""
    with ExitStack() as cleanup:
        grip: Grip = "unavailable"
        if sys.platform != "win32":
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                cleanup.callback(os.close, descriptor)
                kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                grip = _take(descriptor, kind, time.monotonic() + wait)
            except OSError:
                pass
        yield grip


def _take(descriptor: int, kind: int, deadline: float) -> Grip:
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            return "held"
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return "busy"
            time.sleep(0.01)


PREFIX = "autodebugger-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder, by its real path, that ends with the block. Raises `OSError` on a full disk."""
    sweep()
    while True:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        with lock(folder) as grip:
            # Until it is locked, another debugger may take it for abandoned.
            if grip != "busy" and folder.exists():
                try:
                    yield folder
                finally:
                    _remove(folder)
                return


def sweep() -> None:
    """Remove this user's scratch folders that no process holds."""
    with suppress(OSError):
        for folder in list(Path(tempfile.gettempdir()).glob(f"{PREFIX}*")):
            with lock(folder) as grip, suppress(OSError):
                if grip == "held" and folder.lstat().st_uid == os.geteuid():
                    _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # A copy keeps its read-only folders.
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                with suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
