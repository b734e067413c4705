"""A script that outlives a killed debugger just long enough to clean up after it.

`reaper.py run RULESET PLAN COMMAND...` runs a command confined, and ends all that it started. It
supervises the command's system calls unless PLAN is empty.
`reaper.py run-as RULESET IDS PLAN COMMAND...` runs it as another user. IDS is a JSON list of the
user, their group and their other groups. Its variables are those of ours that have a prefix.
`reaper.py serve RULESET ACCOUNT SIGNAL COMMAND...` does the same for a database server, as the
user of that number unless it is -1. The server gets SIGNAL first, to free its shared memory.
`reaper.py sweep FOLDER` removes a folder, and `reaper.py remove ENGINE NAME=VALUE` the containers
with that label. All act when the debugger's end of standard input closes, which the kernel does
however the debugger ends.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_PR_CAPBSET_DROP = 24
_LANDLOCK_RESTRICT_SELF = 446
# What root keeps: its rights over files, accounts, low ports and limits. Not the clock, the
# network's settings, raw sockets or the kernel.
_KEPT_CAPABILITIES = {*range(9), 10, 14, 24}
MAX_FILE_BYTES = 2**31
_IPC_RMID = 0
_SIGKILL = 9
_STOP_SECONDS = 5
FOR_THE_COMMAND = "FOR_THE_COMMAND_"


def _call(function: str, *numbers: int) -> None:
    padded = (ctypes.c_long(number) for number in (*numbers, 0, 0, 0, 0)[:5])
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*padded):
        raise OSError(ctypes.get_errno(), f"{function}{numbers} failed")


def _confine(ruleset: int, ids: Sequence[int], stop: int) -> None:
    import resource

    # A group of its own, for us to end. In our session, for the debugger to find if we are killed.
    os.setpgid(0, 0)
    if ids:  # First, since it clears the signal below.
        os.setgroups(ids[2:])
        os.setgid(ids[1])
        os.setuid(ids[0])
    if sys.platform == "linux":
        _call("prctl", _PR_SET_PDEATHSIG, stop)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # A lower limit is in force already.
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    if ruleset >= 0:
        for capability in set(range(64)) - _KEPT_CAPABILITIES if os.geteuid() == 0 else ():
            with contextlib.suppress(OSError):  # This kernel has fewer, or we lack the right.
                _call("prctl", _PR_CAPBSET_DROP, capability)
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1)
        _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset)


def _start(
    ruleset: int, plan: str, command: list[str], ids: Sequence[int], stop: int
) -> subprocess.Popen[bytes] | Exception:
    """Start it from a thread of its own, since a seccomp filter binds the thread that sets it."""
    supervisor = None
    if plan:
        package = sys.modules["_replica"] = type(sys)("_replica")
        package.__path__ = [os.path.dirname(__file__)]
        notifications = importlib.import_module("_replica.supervisor.notifications")
        supervisor = notifications.CallSupervisor(plan)
    started: SimpleQueue[subprocess.Popen[bytes] | Exception] = SimpleQueue()

    given = {k: v for k, v in os.environ.items() if ids and k.startswith(FOR_THE_COMMAND)}
    env = {name.removeprefix(FOR_THE_COMMAND): value for name, value in given.items()} or None

    def launch() -> None:
        confine = None if sys.platform == "win32" else lambda: _confine(ruleset, ids, stop)
        try:
            with open(os.devnull, "rb") as nothing:
                if supervisor:
                    supervisor.adopt()
                started.put(subprocess.Popen(command, env=env, stdin=nothing, preexec_fn=confine))
        except Exception as error:
            started.put(error)
        threading.Event().wait()  # The kernel kills the command when this thread ends.

    threading.Thread(target=launch, daemon=True).start()
    return started.get()


def _orphans() -> list[int]:
    """Processes that left the command's group, and were handed to us when their parents ended."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def _free_segments(makers: set[int]) -> None:
    """System V shared memory outlives a process that is killed, and a machine has only so many."""
    with contextlib.suppress(OSError), open("/proc/sysvipc/shm", "rb") as table:
        for row in [line.split() for line in table][1:]:
            if int(row[4]) in makers:
                _call("shmctl", int(row[1]), _IPC_RMID)


def _kill_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def run(
    ruleset: int, plan: str, command: list[str], ids: Sequence[int] = (), stop: int = _SIGKILL
) -> int:
    if sys.platform == "linux":
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1)
    child = _start(ruleset, plan, command, ids, stop)
    if isinstance(child, Exception):
        print(f"Cannot run {command[0]} confined: {child}", file=sys.stderr)
        return 127

    def watch() -> None:
        os.read(0, 1)
        if stop != _SIGKILL:
            child.send_signal(stop)
            time.sleep(_STOP_SECONDS)
        _kill_group(child.pid)

    threading.Thread(target=watch, daemon=True).start()
    status = child.wait()
    _kill_group(child.pid)
    ended = {child.pid}
    while orphans := _orphans():
        ended.update(orphans)
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    _free_segments(ended)
    return status if status >= 0 else 128 - status


def sweep(folder: str) -> None:
    os.read(0, 1)
    import shutil

    # Replicas may still be writing, for the moment that their own reapers need.
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        for parent, children, _files in os.walk(folder):
            for child in (os.path.join(parent, name) for name in children):
                if not os.path.islink(child):
                    with contextlib.suppress(OSError):
                        os.chmod(child, 0o700)
        time.sleep(0.1)


def remove(engine: str, label: str) -> None:
    """They end and go by themselves, but Podman keeps one for as long as another depends on it."""

    def remove_listed(*filters: str) -> bool:
        """Whether any may be left. Podman can fail to list them while one is being removed."""
        argv = [engine, "ps", "--all", "--quiet", *(f"--filter={each}" for each in filters)]
        listing = subprocess.run(argv, capture_output=True, text=True)
        for container in listing.stdout.split():
            subprocess.run([engine, "rm", "--force", "--volumes", container])
        return bool(listing.stdout.strip() or listing.returncode)

    # Those of a run whose machine went down.
    remove_listed(f"label={label.partition('=')[0]}", "status=exited")
    os.read(0, 1)
    for _ in range(30):
        if not remove_listed(f"label={label}"):
            return
        time.sleep(0.2)


if __name__ == "__main__":
    if sys.argv[1] == "sweep":
        sweep(sys.argv[2])
    elif sys.argv[1] == "remove":
        remove(sys.argv[2], sys.argv[3])
    elif sys.argv[1] == "serve":
        _ids = [int(sys.argv[3])] * 2 if int(sys.argv[3]) >= 0 else []
        sys.exit(run(int(sys.argv[2]), "", sys.argv[5:], _ids, int(sys.argv[4])))
    elif sys.argv[1] == "run-as":
        sys.exit(run(int(sys.argv[2]), sys.argv[4], sys.argv[5:], json.loads(sys.argv[3])))
    else:
        sys.exit(run(int(sys.argv[2]), sys.argv[3], sys.argv[4:]))
