"""The probe and control folders are a way into the process, so only its own people may write."""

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
