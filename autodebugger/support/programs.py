"""Starting another program, and ending it with all that it started."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from autodebugger.support.interrupts import in_one_piece

GIT_REDIRECTS = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"),
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)
"""Inherited from a git hook or alias, these would aim any git below us at the user's own index, or
change which files a path stands for."""

NO_ASKPASS = {"SSH_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never"}
"""Without a terminal, ssh would ask in a window. Unlike an option, these reach a jump host too."""


def environment(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What a program of ours inherits of `env`."""
    return {name: value for name, value in env.items() if name not in GIT_REDIRECTS}


def start(
    argv: Sequence[str | Path], env: Mapping[str, str] = os.environ, **options: Any
) -> "subprocess.Popen[bytes]":
    """`Popen` in a session of its own, which has no terminal to ask at and gets no Ctrl-C."""
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(argv, env=environment(env), start_new_session=True, **options)


def own(
    cleanup: ExitStack, begin: Callable[[], "subprocess.Popen[bytes]"]
) -> "subprocess.Popen[bytes]":
    """Start a process that `cleanup` ends if it still runs. No interrupt comes in between."""
    with in_one_piece():
        process = cleanup.enter_context(begin())
        cleanup.callback(lambda: end_tree(process) if process.poll() is None else None)
    return process


def end_tree(process: "subprocess.Popen[bytes]") -> None:
    """End a process, its descendants, and the orphans in a session that it leads or led."""
    import psutil

    doomed = set()
    if process.poll() is None:
        with suppress(psutil.Error):
            doomed = set(psutil.Process(process.pid).children(recursive=True))
        with suppress(PermissionError, subprocess.TimeoutExpired):
            process.terminate()  # On this signal git removes its lock files.
            process.wait(0.2)
        with suppress(PermissionError):
            process.kill()
    killed: set[psutil.Process] = set()
    for _ in range(10):  # Again, for one that was forked meanwhile.
        for pid in psutil.pids() if sys.platform != "win32" else ():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == process.pid:
                    doomed.add(psutil.Process(pid))
        if doomed == killed:
            break
        for each in doomed - killed:
            with suppress(psutil.Error):
                each.kill()
        killed |= doomed
    with suppress(subprocess.TimeoutExpired):  # One that waits for a dead disk cannot die.
        process.wait(5)
