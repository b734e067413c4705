"""Every target here is a file or a socket that the test itself made."""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from autodebugger.replica import Allowance, confinement, gaps, landlock
from autodebugger.support.errors import InputError
from tests.support.shop import evaluate, make_shop, snapshot_of

KERNEL = landlock.abi()
KERNELS = {"this kernel": KERNEL, "Linux 6.8": min(KERNEL, 4), "Linux 5.15": min(KERNEL, 1)}
CONNECT = "import socket; socket.socket({}).connect({!r})"


@pytest.fixture(scope="module")
def world():
    """A shop, and beside it the things that its replica must leave alone."""
    with (
        tempfile.TemporaryDirectory() as name,  # Short, for the sake of the Unix socket's path.
        socket.create_server(("127.0.0.1", 0)) as real,
        socket.create_server(("127.0.0.1", 0)) as scratch,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        folder = Path(name).resolve()
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(folder / "db.sock"))
        unix.listen()
        with closing(sqlite3.connect(folder / "real.db")) as db:
            db.executescript("create table t (n); insert into t values (1)")
        repo = make_shop(folder / "shop")
        kept = str(repo / "prices.py")
        attempts = {
            "overwrite": f"open({kept!r}, 'w')",
            "create": f"open({str(repo / 'new.txt')!r}, 'x')",
            "remove": f"import os; os.remove({kept!r})",
            "truncate": f"import os; os.truncate({kept!r}, 0)",
            "through a link": f"import os; os.symlink({kept!r}, 'link'); open('link', 'a')",
            "sqlite": "import sqlite3; "
            f"sqlite3.connect({str(folder / 'real.db')!r}).executescript('delete from t')",
            "tcp": CONNECT.format("", real.getsockname()),
            "udp": f"import socket; socket.socket(type=2).sendto(b'', {udp.getsockname()!r})",
            "unix": CONNECT.format("socket.AF_UNIX", unix.getsockname()),
        }
        yield SimpleNamespace(
            repo=repo,
            folder=folder,
            udp=udp.getsockname(),
            attempts=attempts,
            real=real.getsockname(),
            scratch=scratch.getsockname(),
            allowance=Allowance.of([], [f"localhost:{scratch.getsockname()[1]}"]),
        )


@contextmanager
def replica_under(world, abi, supervisor=True):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(landlock, "abi", lambda: abi)
        if not supervisor:
            patch.setattr(confinement, "can_supervise", lambda: False)
        with (
            snapshot_of(world.repo, allowance=world.allowance) as snapshot,
            snapshot.start(runtime=False) as replica,
        ):
            yield replica


def without_hooks(replica, code):
    """Run code in a child that our audit hooks do not reach, as they do not reach a C driver."""
    argv = [sys.executable, "-I", "-S", "-c", code]
    return evaluate(replica, f"__import__('subprocess').run({argv}, capture_output=True).stderr")


@pytest.fixture(scope="module", params=KERNELS)
def replica(request, world):
    if gaps():
        pytest.skip("this system cannot confine a replica in full")
    with replica_under(world, KERNELS[request.param]) as replica:
        yield replica


def refusals(replica, code):
    """What the sandbox says that it refused, of code that must fail."""
    before = len(replica.notes().refused)
    assert without_hooks(replica, code) != "b''", code
    return set(replica.notes().refused[before:])


def test_real_files_and_services_are_refused_and_named(world, replica):
    kept = ("write to", str(world.repo / "prices.py"))
    assert {name: refusals(replica, code) for name, code in world.attempts.items()} == {
        **{name: {kept} for name in ("overwrite", "remove", "truncate", "through a link")},
        "create": {("write to", str(world.repo / "new.txt"))},
        "sqlite": {("write to", str(world.folder / "real.db"))},
        "tcp": {("connect to", f"127.0.0.1:{world.real[1]}")},
        "udp": {("connect to", f"127.0.0.1:{world.udp[1]}")},
        "unix": {("connect to", str(world.folder / "db.sock"))},
    }


def test_an_allowed_port_is_open_on_its_own_host_alone(world, replica):
    assert without_hooks(replica, CONNECT.format("", world.scratch)) == "b''"
    with socket.create_server(("127.0.0.2", world.scratch[1])) as other:
        refused = refusals(replica, CONNECT.format("", other.getsockname()))
    assert refused == {("connect to", f"127.0.0.2:{world.scratch[1]}")}


ALTERATIONS = [
    "os.fchmod(os.open(path, 0), 0o600)",
    "os.fchown(os.open(path, 0), os.getuid(), -1)",
    "os.utime(os.open(path, 0), (1, 1))",
    "os.chmod(os.path.basename(path), 0o600, dir_fd=os.open(os.path.dirname(path) or '.', 0))",
    "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o600)",
    "import subprocess; subprocess.run(['chmod', '600', path], check=True)",
    "os.link(path, 'hard'); os.remove('hard')",
]


def test_a_real_file_keeps_its_mode_owner_times_and_attributes(world, replica):
    real = world.repo / "prices.py"
    before = real.stat().st_ctime_ns
    for code in (*ALTERATIONS, "os.setxattr(path, 'user.mark', b'1')"):
        refused = refusals(replica, f"import os; path = {str(real)!r}; {code}")
        assert refused == {("write to", str(real))}, code
    assert real.stat().st_ctime_ns == before
    assert without_hooks(replica, f"import os; path = 'app.py'; {'; '.join(ALTERATIONS)}") == "b''"


OWN_WORK = """
import asyncio, multiprocessing, os, shutil, socket, subprocess, tempfile
from multiprocessing import shared_memory

os.makedirs("one/two")
open("one/file", "w").close()
os.rename("one/file", "one/two/file")
os.link("one/two/file", "one/again")
os.replace(tempfile.mkstemp()[1], "one/file")
os.mkfifo("one/pipe")
assert sorted(os.listdir("one")) == ["again", "file", "pipe", "two"]
shutil.rmtree("one")
asyncio.run(asyncio.sleep(0))
subprocess.run("echo > /dev/null; echo > /dev/stdout; touch new", shell=True, check=True)
with socket.socket(socket.AF_UNIX) as server:
    server.bind("own.sock")
    server.listen()
    socket.socket(socket.AF_UNIX).connect("own.sock")
with multiprocessing.get_context("spawn").Pool(1) as pool:
    assert pool.map(abs, [-1]) == [1]
assert multiprocessing.Value("i", 7).value == 7
made = shared_memory.SharedMemory(create=True, size=1)
made.buf[0] = 7
again = shared_memory.SharedMemory(made.name)
assert again.buf[0] == 7
made.unlink()
for ending in (os.kill, os.killpg):
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    ending(child.pid, 15)
    assert child.wait() == -15
"""


def test_a_replica_moves_its_own_files_shares_memory_and_ends_its_own_children(replica):
    before = replica.notes().refused
    assert without_hooks(replica, OWN_WORK) == "b''"
    assert evaluate(replica, "__import__('multiprocessing').Value('i', 7).value") == "7"
    assert [each for each in replica.notes().refused if each not in before] == []


def test_the_live_services_shared_memory_is_left_alone(replica):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as live:
        name = os.path.basename(live.name)
        attach = f"from multiprocessing import shared_memory as s; s.SharedMemory({name!r}"
        for code in (
            f"open({live.name!r}, 'a')",
            f"import os; os.remove({live.name!r})",
            f"{attach})",
        ):
            assert refusals(replica, code) == {("write to", os.path.realpath(live.name))}
        own = f"{attach}, True, 1).buf.nbytes; s.SharedMemory({name!r}).unlink()"
        assert "PermissionError" not in without_hooks(replica, own)
        assert os.stat(live.name).st_size == 0


def test_a_replica_has_no_right_over_the_clock_or_the_network_even_as_root(replica):
    held = evaluate(replica, "open('/proc/self/status').read().split('CapEff:')[1].split()[0]")
    net_admin, net_raw, sys_admin, sys_time = 12, 13, 21, 25
    for capability in (net_admin, net_raw, sys_admin, sys_time):
        assert not int(held.strip("'"), 16) >> capability & 1


def test_a_replica_cannot_signal_a_process_outside_it(replica):
    waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, start_new_session=True) as other:
        for call in (
            f"os.kill({other.pid}, 15)",
            f"os.killpg({other.pid}, 15)",
            f"__import__('signal').pidfd_send_signal(os.pidfd_open({other.pid}), 15)",
        ):
            assert "PermissionError" in evaluate(replica, call)
    assert other.returncode == 0


@pytest.mark.skipif(KERNEL < landlock.TCP, reason="this kernel's Landlock is too old")
def test_with_no_supervisor_landlock_still_holds_and_the_rest_is_a_gap(world):
    with replica_under(world, landlock.TCP, supervisor=False) as replica:
        assert {"changing files in /dev/shm", "signalling other processes"} < set(gaps())
        for name in ("overwrite", "create", "remove", "truncate", "tcp"):
            assert "PermissionError" in without_hooks(replica, world.attempts[name])
        assert without_hooks(replica, "import multiprocessing as m; m.Lock()") == "b''"


def test_with_no_help_from_the_kernel_the_audit_hooks_refuse_the_same_and_name_it(world):
    with replica_under(world, 0, supervisor=False) as replica:
        assert "changing files outside its copy" in gaps()
        for name, code in world.attempts.items():
            assert "A replica may not" in evaluate(replica, f"exec({code!r})"), name
        assert evaluate(replica, f"exec({CONNECT.format('', world.scratch)!r})") == "None"
        refused = replica.notes().refused
    assert ("connect to", f"127.0.0.1:{world.real[1]}") in refused
    assert ("write to", str(world.repo / "prices.py")) in refused


@pytest.mark.parametrize("text", ["5432", "db", "db:port", "db:0", "db:70000", "http://db:1"])
def test_a_lent_address_must_be_a_host_and_a_port(text):
    with pytest.raises(InputError, match="takes HOST:PORT"):
        Allowance.of([], [text])
