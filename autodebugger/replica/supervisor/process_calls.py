"""System calls that reach other processes: signals, and System V's shared objects."""

import os
from contextlib import suppress

from ..inside.plan import Plan
from .seccomp import SystemCall

# Each with the place of the signal's number, or of the flags.
SIGNALS = {
    **dict.fromkeys(("kill", "tkill", "rt_sigqueueinfo", "pidfd_send_signal"), 1),
    **dict.fromkeys(("tgkill", "rt_tgsigqueueinfo"), 2),
}
SYSTEM_V = {"shmget": 2, "semget": 2, "msgget": 1}
_CREATE_NEW = 0o3000


def decide(plan: Plan, call: SystemCall) -> None:
    target = call.number(0)
    if call.name in SYSTEM_V:
        if target and call.args[SYSTEM_V[call.name]] & _CREATE_NEW != _CREATE_NEW:
            plan.refuse("attach to", f"the System V object {target & 0xFFFFFFFF:#x}")
    elif call.number(SIGNALS[call.name]):
        if call.name == "pidfd_send_signal":
            target = int(field(f"/proc/{call.pid}/fdinfo/{target}", "Pid"))
        if target == -1:
            plan.refuse("signal", "every process")
        for pid in [target] if target > 0 else _group(-target or os.getpgid(call.pid)):
            with suppress(FileNotFoundError, ProcessLookupError):
                if not _is_ours(pid):
                    plan.refuse("signal", f"process {pid}")
    call.proceed()


def field(path: str, name: str) -> str:
    """A value from one of the kernel's files of `name: value` lines."""
    with open(path, encoding="latin-1") as lines:
        return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def _is_ours(pid: int) -> bool:
    """We adopt the replica's orphans, so all its processes descend from us."""
    while pid > 1:
        try:
            pid = int(field(f"/proc/{pid}/status", "PPid"))
        except FileNotFoundError:
            os.getpgid(pid)  # It raises for a process that is gone, not for one that is hidden.
            return False
        if pid == os.getpid():
            return True
    return False


def _group(leader: int) -> list[int]:
    # A group lies within one session, and the replica shares none with an outsider but us.
    if os.path.exists(f"/proc/{leader}"):
        return [leader]
    members = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError):
            members += [pid] if os.getpgid(pid) == leader else []
    return members
