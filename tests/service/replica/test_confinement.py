"""Every target here is a file or a socket that the test itself made."""

import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from autodebugger.errors import InputError
from autodebugger.service.replica import Loan, gaps, landlock
from tests.support.shop import blueprint_of, evaluate, make_shop

KERNEL = landlock.abi()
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
            attempts=attempts,
            real=real.getsockname(),
            scratch=scratch.getsockname(),
            loan=Loan.of([], [f"localhost:{scratch.getsockname()[1]}"]),
        )


@contextmanager
def replica_under(world, abi):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(landlock, "abi", lambda: abi)
        with (
            blueprint_of(world.repo, loan=world.loan) as blueprint,
            blueprint.start(runtime=False) as replica,
        ):
            yield replica


def without_hooks(replica, code):
    """Run code in a child that our audit hooks do not reach, as they do not reach a C driver."""
    argv = [sys.executable, "-I", "-S", "-c", code]
    return evaluate(replica, f"__import__('subprocess').run({argv}, capture_output=True).stderr")


@pytest.mark.parametrize("abi", [KERNEL, landlock.TCP], ids=["this kernel", "Linux 6.7"])
def test_the_kernel_keeps_a_replica_from_real_files_and_services(world, abi):
    if gaps():
        pytest.skip("this kernel cannot confine a replica in full")
    with replica_under(world, abi) as replica:
        errors = {name: without_hooks(replica, code) for name, code in world.attempts.items()}
        lent = without_hooks(replica, CONNECT.format("", world.scratch))
        own = "import os, tempfile; tempfile.mkstemp(); os.mkfifo('pipe'); open('new', 'w')"
        own += "; import asyncio, multiprocessing as m; asyncio.run(asyncio.sleep(0)); m.Lock()"
        assert (lent, without_hooks(replica, own)) == ("b''", "b''")
    denied = {name for name, e in errors.items() if "PermissionError" in e or "readonly" in e}
    assert denied == set(world.attempts)


def test_with_no_landlock_the_audit_hooks_refuse_the_same_and_name_it(world):
    with replica_under(world, 0) as replica:
        assert len(gaps()) == 4
        for name, code in world.attempts.items():
            assert "A replica may not" in evaluate(replica, f"exec({code!r})"), name
        assert evaluate(replica, f"exec({CONNECT.format('', world.scratch)!r})") == "None"
        refused = replica.notes().refused
    assert ("connect to", f"127.0.0.1:{world.real[1]}") in refused
    assert ("write to", str(world.repo / "prices.py")) in refused


@pytest.mark.skipif(KERNEL < landlock.SCOPES, reason="this kernel does not scope signals")
def test_a_replica_cannot_signal_a_process_outside_it(world):
    waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with (
        subprocess.Popen(waiting, stdin=subprocess.PIPE) as other,
        replica_under(world, KERNEL) as replica,
    ):
        assert "PermissionError" in evaluate(replica, f"os.kill({other.pid}, 15)")


@pytest.mark.parametrize("text", ["5432", "db", "db:port", "db:0", "db:70000", "http://db:1"])
def test_a_lent_address_must_be_a_host_and_a_port(text):
    with pytest.raises(InputError, match="takes HOST:PORT"):
        Loan.of([], [text])
