"""A debugger locks what it uses, and the system unlocks it when the debugger ends or is killed."""

from __future__ import annotations

import os


def is_abandoned(path: str) -> bool:
    """Tell whether no debugger has the file or folder to itself. In doubt, one has."""
    descriptor = take(path, shared=True)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is not None


def take(path: str, *, shared: bool) -> int | None:
    """A descriptor that holds the lock until it is closed, if the lock is to be had at once."""
    try:
        import fcntl

        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (ImportError, OSError):
        return None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor
