import os
import signal
import struct
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from autodebugger.service.attach import ptrace, tracee
from autodebugger.service.attach.tracee import Tracee
from autodebugger.service.memory import C_LIBRARIES, Memory, find_symbol
from tests.support.attaching import needs_ptrace
from tests.support.servers import wait_for

pytestmark = needs_ptrace

ECHO = """
    import signal, sys
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR2])
    print("up")
    for line in sys.stdin:
        print(line.strip())
"""
_SETREGSET = 0x4205
_XMM, _YMM_UPPER = slice(160, 416), slice(576, 832)


@contextmanager
def started(source):
    command = [sys.executable, "-uc", textwrap.dedent(source)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        try:
            assert process.stdout.readline() == "up\n"
            yield process
        finally:
            process.kill()


def wait_until_reading(pid):
    wait_for(lambda: Path(f"/proc/{pid}/syscall").read_text().startswith("0 0x0 "))


def echoes(process):
    print("ping", file=process.stdin)
    lines = [process.stdout.readline()]
    while lines[-1] not in ("ping\n", ""):
        lines.append(process.stdout.readline())
    return "".join(lines)


def set_extended_state(thread, state):
    room = tracee.ctypes.create_string_buffer(bytes(state), len(state))
    buffer = tracee._Buffer(tracee.ctypes.addressof(room), len(state))
    thread._request(_SETREGSET, tracee._NT_X86_XSTATE, tracee.ctypes.byref(buffer))


def test_every_register_and_the_signal_mask_come_back():
    with started(ECHO) as process, Memory(process.pid, writable=True) as memory:
        wait_until_reading(process.pid)
        addresses = ptrace.find_addresses(memory)
        with Tracee(process.pid) as thread:
            thread.stop()
            state = bytearray(thread.extended_state())
            (features,) = struct.unpack_from("<Q", state, 464)
            state[512] |= features & 0b110
            parts = [_XMM, _YMM_UPPER] if features & 0b100 else [_XMM]
            for part in parts:
                state[part] = range(256)
            set_extended_state(thread, state)
            before = bytes(thread.registers()), thread.extended_state(), thread.signal_mask()
            ptrace.make_calls(thread, memory, addresses, b"pass\0")
            # Whatever the call does to the vector registers must not last.
            for part in parts:
                state[part] = b"\xee" * 256
            set_extended_state(thread, state)
        wait_until_reading(process.pid)
        with Tracee(process.pid) as thread:
            thread.stop()
            after = bytes(thread.registers()), thread.extended_state(), thread.signal_mask()
        assert after == before
        assert after[1][_XMM] == bytes(range(256)) and after[2] == 1 << signal.SIGUSR2 - 1
        assert echoes(process) == "ping\n"


def test_a_thread_that_only_computes_gets_the_same_result():
    source = """
        import math
        def work():
            return math.fsum(math.sin(n) * 1.5 for n in range(5000))
        right, runs = work(), []
        print("up")
        while not runs:
            assert work() == right
        print("done" if work() == right else "wrong")
    """
    with started(source) as process:
        ptrace.queue(process.pid, "runs.append(1)")
        assert process.stdout.read() == "done\n"


@pytest.mark.parametrize("call", ["time.sleep(0.6)", "select.select([], [], [], 0.6)"])
def test_an_interrupted_wait_is_not_cut_short(call):
    source = f"""
        import select, time
        runs = []
        print("up")
        while not runs:
            start = time.monotonic()
            {call}
            assert time.monotonic() - start >= 0.6
    """
    with started(source) as process:
        ptrace.queue(process.pid, "runs.append(1)")
        assert (process.stdout.read(), process.wait()) == ("", 0)


def waits_on_a_lock(pid):
    return Path(f"/proc/{pid}/syscall").read_text().startswith("202 ")


def test_a_timed_wait_on_a_queue_still_ends_when_the_call_outlasts_it():
    source = """
        import queue, time
        runs = []
        print("up")
        while not runs:
            try:
                queue.SimpleQueue().get(timeout=0.3)
            except queue.Empty:
                pass
    """
    with started(source) as process:
        wait_for(lambda: waits_on_a_lock(process.pid))
        ptrace.queue(process.pid, "time.sleep(0.4); runs.append(1)")
        assert process.wait(30) == 0


def test_a_thread_that_waits_on_a_lock_without_end_runs_the_call():
    source = """
        import threading
        lock = threading.Lock()
        lock.acquire()
        print("up")
        lock.acquire()
    """
    with started(source) as process:
        wait_for(lambda: waits_on_a_lock(process.pid))
        ptrace.queue(process.pid, "lock.release()")
        assert process.wait(30) == 0


def test_a_signal_that_arrives_meanwhile_is_delivered():
    source = """
        import signal, time
        seen = []
        signal.signal(signal.SIGUSR1, lambda *_: seen.append("signal"))
        print("up")
        while len(seen) < 2:
            time.sleep(0.01)
        print(*sorted(seen))
    """

    class Signalled(Tracee):
        def signal_mask(self):
            os.kill(process.pid, signal.SIGUSR1)
            return super().signal_mask()

    with started(source) as process, Memory(process.pid, writable=True) as memory:
        with Signalled(process.pid) as thread:
            ptrace.make_calls(thread, memory, ptrace.find_addresses(memory), b"seen += ['call']\0")
        assert process.stdout.read() == "call signal\n"


KILLED_DEBUGGER = """
import os, signal, sys
from autodebugger.service.attach import ptrace, tracee

pid, real = int(sys.argv[1]), tracee.Tracee._request
for steps in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    left = iter(range(int(steps), -1, -1))
    def request(*arguments):
        real(*arguments)
        if not next(left):
            os.kill(os.getpid(), signal.SIGKILL)
    tracee.Tracee._request = request
    ptrace.queue(pid, "pass")
    os._exit(0)
"""


def test_a_debugger_killed_at_any_step_leaves_the_process_running():
    with started(ECHO) as process:
        command = [sys.executable, "-c", KILLED_DEBUGGER, str(process.pid)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, bufsize=1, **pipes) as debuggers:
            for step in range(100):
                wait_until_reading(process.pid)
                print(step, file=debuggers.stdin)
                status = int(debuggers.stdout.readline())
                assert echoes(process) == "ping\n"
                assert psutil.Process(process.pid).status() != psutil.STATUS_TRACING_STOP
                if status != -signal.SIGKILL:
                    break
        assert status == 0 and step > 10


def test_symbols_are_found_where_the_loader_put_them():
    source = """
        import ctypes
        print("up")
        print(ctypes.cast(ctypes.CDLL(None).mmap, ctypes.c_void_p).value)
        input()
    """
    with started(source) as process:
        address = int(process.stdout.readline())
        with Memory(process.pid) as memory:
            images = memory.images(*C_LIBRARIES)
            assert find_symbol(images, "mmap")[1] == address
            assert find_symbol(images, "no_such_symbol") is None
