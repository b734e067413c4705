"""Who may write to the probe and control folders, and whether their debugger still lives."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def distrust(path: str, status: os.stat_result, repo: str) -> str:
    """Why other users could have written `path`, or "" if they could not."""
    if not hasattr(os, "geteuid"):
        return ""
    if stat.S_ISDIR(status.st_mode):
        open_to_others = bool(status.st_mode & _OTHERS_WRITE)
    else:
        # An editor's umask is harmless inside a folder that others cannot enter.
        folder = os.stat(os.path.dirname(path)).st_mode
        open_to_others = bool(status.st_mode & (folder << 1) & _OTHERS_WRITE)
    stranger = status.st_uid not in (0, os.geteuid())
    with suppress(OSError):
        # Whoever owns the code can change what the process does anyway.
        stranger = stranger and status.st_uid != os.stat(repo).st_uid
    if stranger:
        return f"{path} belongs to another user (uid {status.st_uid}). Give it to the service's."
    # Kubernetes mounts a ConfigMap with mode 777, but read-only.
    if open_to_others and not os.statvfs(path).f_flag & os.ST_RDONLY:
        return f"Other users can write to {path}. Run: chmod go-w {path}"
    return ""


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
