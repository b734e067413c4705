import os
import signal
import struct
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from autodebugger.target.attach import ptrace
from autodebugger.target.attach.callers import idles_in_select
from autodebugger.target.attach.tracee import Tracee
from autodebugger.target.process_memory import C_LIBRARIES, Memory, find_symbol
from tests.support.attaching import needs_ptrace
from tests.support.pythons import CURRENT, VERSIONS, find_python
from tests.support.servers import wait_for

pytestmark = needs_ptrace

ECHO = """
    import signal, sys
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR2])
    print("up")
    for line in sys.stdin:
        print(line.strip())
"""
_XMM, _YMM_UPPER = slice(160, 416), slice(576, 832)


@contextmanager
def started(source, version=CURRENT):
    command = [find_python(version), "-uc", textwrap.dedent(source)]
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


@pytest.mark.parametrize("given_back", [True, False])
def test_every_register_and_the_signal_mask_come_back(given_back):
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
            thread.set_extended_state(bytes(state))
            before = bytes(thread.registers()), thread.extended_state(), thread.signal_mask()
            borrowed = ptrace.Borrowed(thread, memory, addresses)
            borrowed.queue(b"pass\0")
            # Whatever the call does to the vector registers must not last.
            for part in parts:
                state[part] = b"\xee" * 256
            thread.set_extended_state(bytes(state))
            if given_back:
                borrowed.give_back()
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


C_CALLER = """
    import ctypes, os, select, socket, struct, threading, time
    c = ctypes.CDLL(None, use_errno=True)
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 600, 0))
    events, room = select.epoll(), ctypes.create_string_buffer(256)
    events.register(ours, select.EPOLLIN)
    one = ctypes.create_string_buffer(struct.pack("ihh", ours.fileno(), select.POLLIN, 0))
    many = ctypes.create_string_buffer(struct.pack("Q120x", 1 << ours.fileno()))
    long = ctypes.create_string_buffer(struct.pack("ll", 600, 0))
    semaphore = ctypes.create_string_buffer(32)
    c.sem_init(semaphore, 0, 0)
    def wake():
        input()
        theirs.send(b"x")
        c.sem_post(semaphore)
    threading.Thread(target=wake, daemon=True).start()
    runs = []
    print("up")
    result = {call}
    while len(runs) < 2:
        time.sleep(0.001)
    print(result if result >= 0 else os.strerror(ctypes.get_errno()))
"""


def wait_until_asleep(pid):
    """Until the main thread has stayed in one system call for a while."""

    def unmoved():
        before = Path(f"/proc/{pid}/syscall").read_text()
        time.sleep(0.05)
        return before[0].isdigit() and Path(f"/proc/{pid}/syscall").read_text() == before

    wait_for(unmoved)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("c.poll(one, 1, -1)", 1),
        ("c.poll(one, 1, 600_000)", 1),
        ("c.ppoll(one, 1, long, room)", 1),
        ("c.select(64, many, None, None, long)", 1),
        ("c.epoll_wait(events.fileno(), room, 1, 600_000)", 1),
        ("c.recv(ours.fileno(), room, 1, 0)", 1),
        ("c.sem_wait(semaphore)", 0),
        ("c.usleep(700_000)", 0),
    ],
)
def test_a_wait_in_c_code_does_not_fail_however_often_it_is_interrupted(call, result):
    with started(C_CALLER.format(call=call)) as process:
        for _ in range(2):
            wait_until_asleep(process.pid)
            assert not idles_in_select(process.pid)
            ptrace.queue(process.pid, "runs.append(1)")
        print(file=process.stdin)
        assert process.stdout.read() == f"{result}\n"


def test_a_timed_wait_in_c_code_keeps_its_deadline():
    with started(C_CALLER.format(call="c.poll(one, 1, 600_000)")) as process:
        wait_until_asleep(process.pid)
        ptrace.queue(process.pid, "pass")
        wait_until_asleep(process.pid)
        restart_syscall = "219"
        assert Path(f"/proc/{process.pid}/syscall").read_text().split()[0] == restart_syscall


@pytest.mark.parametrize("version", VERSIONS)
def test_pythons_own_select_is_known_to_bear_a_signal(version):
    with started("import select; print('up'); select.select([], [], [])", version) as process:
        wait_for(lambda: idles_in_select(process.pid))


def waits_on_a_lock(pid):
    return Path(f"/proc/{pid}/syscall").read_text().startswith("202 ")


@pytest.mark.slow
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


@pytest.mark.parametrize("version", VERSIONS)
def test_a_thread_that_waits_on_a_lock_without_end_runs_the_call(version):
    source = """
        import threading
        lock = threading.Lock()
        lock.acquire()
        print("up")
        lock.acquire()
    """
    with started(source, version) as process:
        wait_for(lambda: waits_on_a_lock(process.pid))
        ptrace.queue(process.pid, "lock.release()")
        assert process.wait(30) == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_waking_ends_a_wait_on_a_lock_that_a_call_is_pending_behind(version):
    source = """
        import ctypes, threading
        lock = threading.Lock()
        lock.acquire()
        call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: lock.release() or 0)
        def add():
            input()
            print(ctypes.pythonapi.Py_AddPendingCall(call, None))
        threading.Thread(target=add).start()
        print("up")
        lock.acquire()
    """
    with started(source, version) as process:
        wait_until_asleep(process.pid)
        print(file=process.stdin)
        assert process.stdout.readline() == "0\n"
        wait_for(lambda: process.poll() is not None or ptrace.wake(process.pid), 30)
        assert process.stdout.read() == ""


def test_a_signal_that_arrives_meanwhile_is_delivered_and_ends_the_wait():
    source = """
        import signal, time
        seen = []
        def handle(*_):
            seen.append("signal")
            raise TimeoutError
        signal.signal(signal.SIGUSR1, handle)
        print("up")
        try:
            time.sleep(600)
        except TimeoutError:
            pass
        while len(seen) < 2:
            time.sleep(0.01)
        print(*sorted(seen))
    """

    class Signalled(Tracee):
        def signal_mask(self):
            os.kill(process.pid, signal.SIGUSR1)
            return super().signal_mask()

    with started(source) as process, Memory(process.pid, writable=True) as memory:
        wait_until_asleep(process.pid)
        with Signalled(process.pid) as thread:
            borrowed = ptrace.Borrowed(thread, memory, ptrace.find_addresses(memory))
            borrowed.queue(b"seen += ['call']\0")
            borrowed.give_back()
        assert process.stdout.read() == "call signal\n"


KILLED_DEBUGGER = """
import os, signal, sys
from autodebugger.target.attach import ptrace, tracee

pid, real = int(sys.argv[1]), tracee.Tracee.ptrace
for steps in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    left = iter(range(int(steps), -1, -1))
    def request(*arguments):
        real(*arguments)
        if not next(left):
            os.kill(os.getpid(), signal.SIGKILL)
    tracee.Tracee.ptrace = request
    ptrace.queue(pid, "pass")
    os._exit(0)
"""


@pytest.mark.slow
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
