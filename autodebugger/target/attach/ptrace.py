"""Queueing source in a process with `ptrace`: its main thread calls `Py_AddPendingCall`.

The thread's state goes onto its own stack as a signal frame before any register changes, and both
calls return into that frame. So the thread restores itself if we die before we have done so.
"""

import errno
import mmap
import platform
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autodebugger.target.attach.callers import awaits_a_request, python_called
from autodebugger.target.attach.refusal import Forbidden, Unavailable
from autodebugger.target.attach.sigframe import (
    RETURN_CODES,
    Registers,
    build_frame,
    calling,
    has_deadline,
    interrupted,
    restartable,
)
from autodebugger.target.attach.tracee import Tracee
from autodebugger.target.process_memory import C_LIBRARIES, PYTHON_LIBRARIES, Memory, find_symbol

_SYS_MMAP, _SYS_SIGRETURN, _SYS_GETPID, _SYS_FUTEX, _SYS_EPOLL_WAIT = 9, 15, 39, 202, 232
_QUIET_WAIT = 1.0
"""How long to look for a moment when the thread is in a system call, before taking any other."""
_WAITS = {
    0: ("read", "__read_chk"),
    7: ("poll", "__poll_chk"),
    23: ("select",),
    45: ("recv", "__recv_chk"),
    61: ("waitpid", "wait4"),
    219: ("poll", "__poll_chk"),  # What it goes on as, once it has been stopped.
    232: ("epoll_wait",),
    270: ("select",),
}
"""By system call: the C functions in which CPython waits without its lock, and runs no Python."""
_RUN_PENDING_CALLS = ("PyGILState_Ensure", "Py_MakePendingCalls", "PyEval_SaveThread")


@dataclass(frozen=True)
class Addresses:
    mmap: int
    add_pending_call: int
    run_string: int
    way_back: int
    plain_return: int


def is_built_for_this_machine() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64" and sys.maxsize > 2**32


def queue(pid: int, source: str) -> None:
    """Have the main thread of `pid` run `source` when it next runs Python."""
    if not is_built_for_this_machine():
        raise Unavailable("it is built for Linux on x86-64 only")
    try:
        if _has_shadow_stack(pid):
            raise Unavailable("the process has a shadow stack")
        with Memory(pid, writable=True) as memory:
            addresses = find_addresses(memory)
            with Tracee(pid) as tracee:
                thread = Borrowed(tracee, memory, addresses)
                thread.queue(source.encode() + b"\0")
                thread.give_back()
    except PermissionError as error:
        raise Forbidden(why_forbidden()) from error
    except (OSError, struct.error) as error:
        raise Unavailable(getattr(error, "strerror", None) or str(error)) from error


def wake(pid: int) -> None:
    """If the main thread is in such a wait, have it run its pending calls there and wait on.

    That is where CPython would run a signal's handler. The wait ends with EINTR, as it would then,
    so CPython takes it up again for the time that is left. That of uWSGI or uvloop just goes on.
    """
    if not is_built_for_this_machine():
        return
    with suppress(OSError, struct.error, Unavailable), Memory(pid, writable=True) as memory:
        if _has_shadow_stack(pid):
            return
        addresses, images = find_addresses(memory), memory.images(*PYTHON_LIBRARIES)
        functions = [found[1] for n in _RUN_PENDING_CALLS if (found := find_symbol(images, n))]
        if len(functions) == len(_RUN_PENDING_CALLS):
            with Tracee(pid) as tracee:
                Borrowed(tracee, memory, addresses).leave_its_wait_for(functions)


def _has_shadow_stack(pid: int) -> bool:
    status = Path(f"/proc/{pid}/status").read_bytes()
    return b"shstk" in status.partition(b"x86_Thread_features:")[2].partition(b"\n")[0]


def find_addresses(memory: Memory) -> Addresses:
    images = memory.images(*PYTHON_LIBRARIES, *C_LIBRARIES)
    found = []
    for name in ("mmap", "Py_AddPendingCall", "PyRun_SimpleString"):
        if not (symbol := find_symbol(images, name)):
            raise Unavailable(f"the process does not export {name}")
        found.append(symbol)
    c_library = found[0][0].path
    for region in memory.regions:
        if region.path == c_library and "x" in region.permissions:
            code = memory.read(region.start, region.end - region.start)
            if (offset := max(map(code.find, RETURN_CODES))) >= 0:
                returns = region.start + offset, region.start + code.index(b"\xc3")
                return Addresses(found[0][1], found[1][1], found[2][1], *returns)
    raise Unavailable("its C library has no code to return from a signal")


class Borrowed:
    """A thread that is stopped to make our calls, and then goes on as if it had not been."""

    def __init__(self, tracee: Tracee, memory: Memory, addresses: Addresses) -> None:
        self._tracee, self._memory, self._addresses = tracee, memory, addresses
        self._saved = restartable(_stop_at_a_quiet_moment(tracee))
        tracee.set_registers(self._saved)
        if _is_better_interrupted(self._saved, memory):
            self._saved = interrupted(self._saved, any_call=True)
        self._vectors = tracee.extended_state()
        state = self._vectors, tracee.signal_mask()
        self._frame, content = build_frame(self._saved, *state, addresses.way_back)
        memory.write(self._frame, content)

    def queue(self, text: bytes) -> None:
        # The text must outlive the frame, and malloc may be what the thread was doing.
        access, private = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self._call(self._addresses.mmap, 0, len(text), access, private, -1, 0)
        # ENOSYS marks a call's entry.
        page = self._run_until(
            lambda now: (
                now.orig_rax == _SYS_MMAP and now.rsi == len(text) and now.rax != -errno.ENOSYS
            )
        ).rax
        if page < 0:
            raise Unavailable("the process could not map a page")
        self._memory.write(page, text)
        self._call(self._addresses.add_pending_call, self._addresses.run_string, page)

    def leave_its_wait_for(self, functions: Sequence[int]) -> None:
        """Each returns into the next, and the last into the frame. So we need not stay."""
        ended, memory = interrupted(self._saved, any_call=True), self._memory
        names = _WAITS.get(ended.orig_rax, ())
        if self._saved.in_system_call and awaits_a_request(memory, ended.rsp):
            ended = self._saved
        elif ended.rax != -errno.EINTR or not python_called(memory, ended.rsp, *names):
            # A wait on a lock may not yet have seen the EINTR of `queue`, which our stop took back.
            self._tracee.set_registers(self._saved)
            return
        state = self._vectors, self._tracee.signal_mask()
        frame, content = build_frame(ended, *state, self._addresses.way_back)
        # A plain return between two keeps the stack aligned.
        chain = [word for each in functions[1:] for word in (self._addresses.plain_return, each)]
        start = frame - 8 * len(chain)
        memory.write(start, struct.pack(f"<{len(chain)}Q", *chain) + content)
        self._tracee.set_registers(calling(ended, start, functions[0]))

    def give_back(self) -> None:
        """Restore the thread in place of `rt_sigreturn`, so that a timed wait keeps its deadline.

        From its last stop, the kernel settles the interrupted system call as after any other.
        """
        now = self._run_until(self._is_leaving)
        now.orig_rax, now.rip = _SYS_GETPID, self._addresses.way_back
        self._tracee.set_registers(now)
        self._tracee.stop()
        if self._tracee.registers().rsp == now.rsp:  # Else it is in a handler: the frame serves.
            self._tracee.set_extended_state(self._vectors)
            self._tracee.set_registers(self._saved)

    def _call(self, function: int, *arguments: int) -> None:
        self._tracee.set_registers(calling(self._saved, self._frame, function, *arguments))

    def _is_leaving(self, now: Registers) -> bool:
        return bool(now.orig_rax == _SYS_SIGRETURN and now.rsp == self._frame + 8)

    def _run_until(self, reached: Callable[[Registers], bool]) -> Registers:
        for _ in range(1000):  # A signal handler may make system calls of its own first.
            self._tracee.run_to_system_call()
            if reached(now := self._tracee.registers()):
                return now
            if now.orig_rax == _SYS_SIGRETURN:  # The wait would have ended at this signal.
                self._saved = interrupted(self._saved, any_call=False)
        raise Unavailable("the process is busy in a signal handler")


def _is_better_interrupted(registers: Registers, memory: Memory) -> bool:
    """Two waits of CPython's own get EINTR, which it answers by waiting on for the time left.

    A lock with no deadline would never run the pending call, and `epoll_wait` would start its
    time afresh. With a deadline, some versions of `SimpleQueue.get` would then wait for ever.
    """
    function = {_SYS_FUTEX: "sem_wait", _SYS_EPOLL_WAIT: "epoll_wait"}.get(registers.orig_rax)
    if function is None or has_deadline(registers):
        return False
    return python_called(memory, registers.rsp, function)


def _stop_at_a_quiet_moment(tracee: Tracee) -> Registers:
    """Prefer a system call: a thread in one has nearly always given up the interpreter's lock."""
    deadline = time.monotonic() + _QUIET_WAIT
    while True:
        tracee.stop()
        registers = tracee.registers()
        if registers.in_system_call or time.monotonic() > deadline:
            return registers
        # Running on to its next system call could hold a signal up, or never end.
        tracee.resume()
        time.sleep(0.001)


def why_forbidden(scope_file: Path = Path("/proc/sys/kernel/yama/ptrace_scope")) -> str:
    scope = scope_file.read_text(encoding="ascii").strip() if scope_file.exists() else "0"
    if scope != "0":
        return f"the system forbids it (kernel.yama.ptrace_scope is {scope}; 0 would allow it)"
    return "the system forbids ptrace (in a container, it takes --cap-add SYS_PTRACE)"
