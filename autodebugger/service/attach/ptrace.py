"""Queueing source in a process with `ptrace`: its main thread calls `Py_AddPendingCall`.

The thread's state goes onto its own stack as a signal frame before any register changes, and both
calls return into that frame. So the thread restores itself, whenever we let go of it or die.
"""

import errno
import mmap
import platform
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from autodebugger.service.attach.refusal import Forbidden, Unavailable
from autodebugger.service.attach.sigframe import RETURN_CODES, Registers, build_frame, calling
from autodebugger.service.attach.tracee import Tracee
from autodebugger.service.memory import C_LIBRARIES, PYTHON_LIBRARIES, Memory, find_symbol

_SYS_MMAP = 9
_QUIET_WAIT = 1.0
"""How long to look for a moment when the thread is in a system call, before taking any other."""


@dataclass(frozen=True)
class Addresses:
    mmap: int
    add_pending_call: int
    run_string: int
    way_back: int


def is_built_for_this_machine() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64" and sys.maxsize > 2**32


def queue(pid: int, source: str) -> None:
    """Have the main thread of `pid` run `source` when it next runs Python."""
    if not is_built_for_this_machine():
        raise Unavailable("it is built for Linux on x86-64 only")
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
        if b"shstk" in status.partition(b"x86_Thread_features:")[2].partition(b"\n")[0]:
            raise Unavailable("the process has a shadow stack")
        with Memory(pid, writable=True) as memory:
            addresses = find_addresses(memory)
            with Tracee(pid) as tracee:
                make_calls(tracee, memory, addresses, source.encode() + b"\0")
    except PermissionError as error:
        raise Forbidden(why_forbidden()) from error
    except (OSError, struct.error) as error:
        raise Unavailable(getattr(error, "strerror", None) or str(error)) from error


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
                return Addresses(found[0][1], found[1][1], found[2][1], region.start + offset)
    raise Unavailable("its C library has no code to return from a signal")


def make_calls(tracee: Tracee, memory: Memory, addresses: Addresses, text: bytes) -> None:
    registers = _stop_at_a_quiet_moment(tracee)
    state = tracee.extended_state(), tracee.signal_mask()
    frame, content = build_frame(registers, *state, addresses.way_back)
    memory.write(frame, content)

    # The text must outlive the frame, and malloc may be what the thread was doing.
    access, private = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    arguments = (0, len(text), access, private, -1, 0)
    tracee.set_registers(calling(registers, frame, addresses.mmap, *arguments))
    page = _result_of_mmap(tracee, len(text))
    memory.write(page, text)
    tracee.set_registers(
        calling(registers, frame, addresses.add_pending_call, addresses.run_string, page)
    )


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


def _result_of_mmap(tracee: Tracee, length: int) -> int:
    # A signal handler may make system calls of its own first. ENOSYS marks a call's entry.
    for _ in range(1000):
        tracee.run_to_system_call()
        now = tracee.registers()
        if now.orig_rax == _SYS_MMAP and now.rsi == length and now.rax != -errno.ENOSYS:
            if now.rax < 0:
                break
            return int(now.rax)
    raise Unavailable("the process could not map a page")


def why_forbidden(scope_file: Path = Path("/proc/sys/kernel/yama/ptrace_scope")) -> str:
    scope = scope_file.read_text(encoding="ascii").strip() if scope_file.exists() else "0"
    if scope != "0":
        return f"the system forbids it (kernel.yama.ptrace_scope is {scope}; 0 would allow it)"
    return "the system forbids ptrace (in a container, it takes --cap-add SYS_PTRACE)"
