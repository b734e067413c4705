"""Locks on files and folders that end with their process, however it ends.

They tell what is in use from what a killed debugger left behind. `runtime/locks.py` is the other
end. Windows and some network file systems have none: there nothing counts as abandoned.
filelock, which is used where turns must be taken on every system, locks only a file of its own.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
