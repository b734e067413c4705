"""The command and environment of a process that `setproctitle` has renamed, on Linux.

The title is written over both, as the kernel shows them. The process keeps copies, which are read
from its memory.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

from autodebugger.service.memory import (
    C_LIBRARIES,
    PYTHON_LIBRARIES,
    Memory,
    find_symbol,
    regions_of,
)

_START_OF_STACK, _START_OF_ARGUMENTS, _END_OF_ARGUMENTS = 25, 45, 46
_WCHAR = 4


def may_be_retitled(pid: int) -> bool:
    with suppress(OSError):
        return any("setproctitle" in region.path for region in regions_of(pid))
    return False


def original_command(pid: int) -> tuple[list[str], dict[str, str]] | None:
    """The arguments and environment, or nothing where the system keeps the memory from us."""
    with suppress(OSError, struct.error), Memory(pid) as memory:
        stat = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        (count,) = memory.unpack("<q", int(stat[_START_OF_STACK]))
        size = int(stat[_END_OF_ARGUMENTS]) - int(stat[_START_OF_ARGUMENTS])
        if arguments := _arguments(memory, count, size):
            return arguments, _environment(memory)
    return None


def _arguments(memory: Memory, count: int, size: int) -> list[str] | None:
    """Python keeps them as a length beside a pointer to wide strings, somewhere in its data.

    The place differs by version and build. The kernel still knows how many there were and how
    many bytes they took, which tells the real list from any other.
    """
    python = find_symbol(memory.images(*PYTHON_LIBRARIES), "Py_AddPendingCall")
    for start, length in python[0].data if python else ():
        data = memory.read(start // 8 * 8, length)
        words = memoryview(data[: len(data) // 8 * 8]).cast("Q")
        for index in range(len(words) - 1):
            if words[index] == count and words[index + 1] > 0xFFFF:
                with suppress(OSError, OverflowError, ValueError, struct.error):
                    found = [
                        memory.string(pointer, _WCHAR).decode("utf-32-le", "surrogatepass")
                        for pointer in memory.unpack(f"<{count}Q", words[index + 1])
                    ]
                    if sum(len(os.fsencode(word)) + 1 for word in found) == size:
                        return found
    return None


def _environment(memory: Memory) -> dict[str, str]:
    images = memory.images(*C_LIBRARIES)
    # A program that uses the variable has its own copy, under either name.
    places = (image.symbol(name) for image in images for name in ("environ", "__environ"))
    env = {}
    if place := next(filter(None, places), None):
        (entry,) = memory.unpack("<Q", place)
        while pointer := memory.unpack("<Q", entry)[0]:
            name, _, value = os.fsdecode(memory.string(pointer)).partition("=")
            env[name] = value
            entry += 8
    return env
