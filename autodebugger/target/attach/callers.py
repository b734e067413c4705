"""Tells a wait that CPython began, and repeats after EINTR, from one that other C code began."""

import struct
from contextlib import suppress
from pathlib import Path

from autodebugger.target.process_memory import C_LIBRARIES, PYTHON_LIBRARIES, Memory

_STACK_BYTES = 320
"""The C library's own frames around a system call are smaller than this."""
_CALL, _CALL_BY_TABLE, _JUMP_BY_TABLE = b"\xe8", b"\xff\x15", b"\xff\x25"


def python_called(memory: Memory, stack_pointer: int, *functions: str) -> bool:
    """Whether an x86-64 thread is in one of these C functions, called by CPython itself."""
    libraries = memory.images(*C_LIBRARIES, "libpthread")
    wanted = {image.symbol(name) for image in libraries for name in functions} - {None}
    paths = {image.path for image in memory.images(*PYTHON_LIBRARIES, "select.cpython")}
    code = [r for r in memory.regions if r.path in paths and "x" in r.permissions]
    stack = memory.read(stack_pointer, _STACK_BYTES)
    return any(
        _callee(memory, word) in wanted
        for (word,) in struct.iter_unpack("<Q", stack[: len(stack) // 8 * 8])
        if any(region.start < word < region.end for region in code)
    )


def idles_in_select(pid: int) -> bool:
    """Whether the main thread is in Python's `select.select`. False where that can't be seen."""
    with suppress(OSError, IndexError, ValueError, struct.error), Memory(pid) as memory:
        stack_pointer = Path(f"/proc/{pid}/syscall").read_bytes().split()[-2]
        return python_called(memory, int(stack_pointer, 16), "select")
    return False


def _callee(memory: Memory, return_address: int) -> int | None:
    """The function of a shared library that was called just before this address, if any was."""
    with suppress(OSError, struct.error):
        operation, distance = memory.unpack("<2si", return_address - 6)
        target = return_address + distance
        if operation == _CALL_BY_TABLE:
            return int(memory.unpack("<Q", target)[0])
        if operation.endswith(_CALL) and (at := memory.read(target, 8).find(_JUMP_BY_TABLE)) >= 0:
            (distance,) = memory.unpack("<i", target + at + 2)
            return int(memory.unpack("<Q", target + at + 6 + distance)[0])
    return None
