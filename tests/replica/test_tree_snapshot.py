import hashlib
import os
import socket
import sqlite3
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from autodebugger.replica import gaps
from autodebugger.replica.instance import again_if_killed
from autodebugger.support.errors import ReplicaError
from autodebugger.target.runtimes import runtimes
from tests.support.repos import git, make_repo, write_files
from tests.support.servers import wait_for
from tests.support.shop import FILES, STOCK, averaging, evaluate, get, make_shop, snapshot_of

APP = textwrap.dedent(FILES["app.py"])
BARE = get("/average?shelf=bare")


def items(replica):
    return replica.send(get("/")).content()["items"]


def stocked(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("create table items (shelf, price); insert into items values ('a', 1)")
    return path


def count(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("select count(*) from items").fetchone()[0]


@pytest.mark.slow
def test_replicas_run_side_by_side_each_from_the_data_as_it_was_copied(tmp_path):
    repo = make_shop(tmp_path / "shop")
    stocked(repo / "shop.db")

    def add_one(_):
        with snapshot.start(runtime=False) as replica:
            replica.send(STOCK[0])
            return items(replica)

    with snapshot_of(repo) as snapshot, ThreadPoolExecutor() as pool:
        assert list(pool.map(add_one, range(3))) == [2, 2, 2]
        with snapshot.without_data().start(runtime=False) as replica:
            assert items(replica) == 0
    assert count(repo / "shop.db") == 1
    assert not snapshot.tree.exists()
    assert git(repo, "status", "--porcelain", "--ignored") == "!! shop.db"


@pytest.mark.slow
def test_a_replica_has_our_runtime_and_keeps_the_services_own_sitecustomize(tmp_path):
    repo = make_shop(tmp_path / "shop", {"site/sitecustomize.py": "import sys; sys.own = True"})
    with (
        snapshot_of(repo, env={"PYTHONPATH": str(repo / "site")}) as snapshot,
        snapshot.start() as replica,
    ):
        (status,) = wait_for(lambda: runtimes(replica.workspace))
        assert replica.pids == (status.pid,)
        assert evaluate(replica, "sys.own") == "True"
        assert evaluate(replica, "environ['HTTP_HOST']") == f"'127.0.0.1:{snapshot.service.port}'"


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", ["int(os.environ['PORT'])", "int(open('port.cfg').read())", "{port}"]
)
def test_the_port_is_moved_wherever_it_comes_from(tmp_path, source):
    with socket.create_server(("127.0.0.1", 0)) as live:
        port = live.getsockname()[1]
        app = APP.replace("int(sys.argv[1])", source.format(port=port)).replace("127.0.0.1", "")
        repo = make_shop(tmp_path / "shop", {"app.py": app, "port.cfg": str(port)})
        command = ["{python}", "-E", "app.py"]
        with (
            snapshot_of(repo, command, env={"PORT": "{port}"}, port=port) as snapshot,
            snapshot.start(runtime=False) as replica,
        ):
            listener = psutil.Process(replica.pids[0]).net_connections()[0]
            assert items(replica) == 0
            assert listener.laddr.ip == "127.0.0.1"
            to_itself = f"__import__('socket').create_connection(('127.0.0.1', {port}))"
            assert evaluate(replica, f"{to_itself}.getpeername()[1]") == str(listener.laddr.port)


@pytest.mark.slow
@pytest.mark.parametrize("worker", ["sync", "gevent"])
def test_gunicorn_gets_one_worker_and_a_port_of_its_own_despite_its_config(tmp_path, worker):
    pytest.importorskip("gunicorn")
    with socket.create_server(("127.0.0.1", 0)) as live:
        port = live.getsockname()[1]
        config = f"bind = '127.0.0.1:{port}'\nworkers = 3\nworker_class = '{worker}'\n"
        repo = make_shop(tmp_path / "shop", {"gunicorn.conf.py": config})
        command = ["{python}", "-m", "gunicorn", "app:app"]
        with (
            snapshot_of(repo, command, env={"HOME": str(tmp_path)}, port=port) as snapshot,
            snapshot.start(runtime=False) as replica,
        ):
            assert evaluate(replica, "(os.getpid(),)") == str(replica.pids)


@pytest.mark.parametrize("named_in", ["environment", "env file", "outside"])
def test_a_database_named_by_its_full_path_is_the_copys(tmp_path, named_in):
    loads_env = "import os; os.environ.update([open('.env').read().split('=')])\n"
    repo = make_shop(tmp_path / "shop", {"app.py": loads_env + APP})
    database = stocked((tmp_path if named_in == "outside" else repo) / "real.db")
    (repo / ".env").write_text(f"SHOP_DB={database}" if named_in == "env file" else "A=1")
    env = {} if named_in == "env file" else {"SHOP_DB": str(database)}
    with snapshot_of(repo, env=env) as snapshot, snapshot.start(runtime=False) as replica:
        replica.send(STOCK[0])
        assert (items(replica), count(database)) == (2, 1)


@pytest.mark.parametrize("named_by", ["settings file", "link"])
def test_an_outside_database_that_the_repo_points_to_is_copied(tmp_path, named_by):
    database = stocked(tmp_path / "real.db")
    reads = "import os; os.environ['SHOP_DB'] = open('app.ini').read().split()[-1]\n"
    path = "shop.db" if named_by == "link" else database
    repo = make_shop(tmp_path / "shop", {"app.py": reads + APP, "app.ini": f"path = {path}\n"})
    if named_by == "link":
        (repo / "shop.db").symlink_to(database)
    with snapshot_of(repo) as snapshot, snapshot.at_head().start(runtime=False) as replica:
        replica.send(STOCK[0])
        assert (items(replica), count(database)) == (2, 1)


FINDER = """
    import importlib.util, sys

    class Finder:
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            if name == "prices":
                return importlib.util.spec_from_file_location(name, {file!r})

    sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "by hand"])
def test_an_editable_install_imports_from_the_copy(tmp_path, install):
    repo = tmp_path / "shop"
    by_hand = f"import sys; sys.path.append({str(repo / 'src')!r})\n" * (install == "by hand")
    make_repo(repo, {"api/app.py": by_hand + APP, "src/prices.py": FILES["prices.py"]})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    installed = {
        "path": {"shop.pth": str(repo / "src")},
        "finder": {
            "shop.pth": "import shop_finder",
            "shop_finder.py": FINDER.format(file=str(repo / "src" / "prices.py")),
        },
    }
    write_files(next(repo.glob(".venv/lib/*/site-packages")), installed.get(install, {}))
    patch = averaging(repo, path="src/prices.py")
    with (
        snapshot_of(repo, [repo / ".venv/bin/python", "app.py", "{port}"], cwd="api") as snapshot,
        snapshot.start(patch, runtime=False) as replica,
    ):
        assert replica.send(BARE).content() == {"average": 0}
        notes = replica.notes()
    assert notes.loaded["src/prices.py"] == hashlib.sha256(patch.changes[0].after).hexdigest()
    assert notes.loaded_original == []


def test_shared_bytecode_is_not_stale_for_a_file_of_the_same_size_and_time(tmp_path):
    repo = make_shop(tmp_path / "shop")
    with snapshot_of(repo) as snapshot:
        file = snapshot.tree / "prices.py"
        for number in (1, 2):
            file.write_text(f"def average(prices): return {number}")
            os.utime(file, (1, 1))
            with snapshot.start(runtime=False) as replica:
                assert replica.send(BARE).content() == {"average": number}
        assert len(list(snapshot.origin.bytecode.glob("*-prices.*"))) == 2


def test_a_service_that_needs_another_one_is_told_the_flag_that_lends_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as database:
        address = database.getsockname()
        app = f"import socket; socket.create_connection({address})\n{APP}"
        with (
            snapshot_of(make_shop(tmp_path / "shop", {"app.py": app})) as snapshot,
            pytest.raises(ReplicaError) as raised,
            snapshot.start(runtime=False),
        ):
            pass
    assert 'File "app.py", line 1' in raised.value.problem
    assert f"connect to `127.0.0.1:{address[1]}`" in raised.value.next_step
    assert "--replica-allow HOST:PORT" in raised.value.next_step


DEBUGGER = """
import pathlib, sys
from tests.support.shop import snapshot_of, evaluate
with snapshot_of(pathlib.Path(sys.argv[1])) as snapshot, snapshot.start() as replica:
    command = [sys.executable, "-c", "import time; time.sleep(120)"]
    stray = evaluate(replica, f"__import__('subprocess').Popen({command}, start_new_session=1).pid")
    print(snapshot.tree, stray, *replica.pids, flush=True)
    sys.stdin.read()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands us a stray process")
def test_a_killed_debugger_leaves_no_process_and_no_copy(tmp_path):
    def gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    with subprocess.Popen(
        [sys.executable, "-c", DEBUGGER, make_shop(tmp_path / "shop")],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as debugger:
        tree, *pids = debugger.stdout.readline().split()
        processes = [psutil.Process(int(pid)) for pid in pids]
        debugger.kill()
    assert len(processes) == 2
    wait_for(lambda: all(map(gone, processes)) and not Path(tree).parent.exists())


def test_a_log_file_and_a_database_that_is_only_read_may_be_outside_the_repo(tmp_path):
    if gaps():
        pytest.skip("with audit hooks alone, no database outside the copy can be opened")
    log, reference = tmp_path / "service.log", stocked(tmp_path / "reference.db")
    logs = f"import logging; logging.basicConfig(filename={str(log)!r}); logging.error('up')\n"
    repo = make_shop(tmp_path / "shop", {"app.py": logs + APP})
    with snapshot_of(repo) as snapshot, snapshot.start(runtime=False) as replica:
        reading = f"sqlite3.connect({str(reference)!r}).execute('select * from items').fetchall()"
        assert evaluate(replica, reading) == "[('a', 1)]"
    assert not log.exists()


def test_a_service_started_from_outside_its_repo_runs_the_copy_and_shows_what_it_logs(tmp_path):
    quiet = "import logging; logging.basicConfig(filename=os.devnull)\ntry: prices.average([])\n"
    quiet += "except Exception: logging.exception('no')\nif __name__"
    repo = make_shop(tmp_path / "shop", {"app.py": APP.replace("if __name__", quiet)})
    command, env = ["{python}", "shop/app.py", "{port}"], {"SHOP_DB": str(repo / "shop.db")}
    with (
        snapshot_of(repo, command, env=env, cwd="..") as snapshot,
        snapshot.start(runtime=False) as replica,
    ):
        assert set(replica.notes().loaded) == {"app.py", "prices.py"}
        assert 'File "prices.py", line 2, in average' in replica.output()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_replica_cannot_take_memory_without_end(tmp_path):
    repo = make_shop(tmp_path / "shop")
    with snapshot_of(repo) as snapshot, snapshot.start(runtime=False) as replica:
        assert evaluate(replica, "len(bytes(2**30))") == str(2**30)
        assert "MemoryError" in evaluate(replica, "len(bytes(5 * 2**30))")


@pytest.mark.slow
def test_a_replica_that_is_killed_gets_one_more_try(tmp_path):
    def play(expressions):
        with snapshot.start(runtime=False) as replica:
            return evaluate(replica, next(expressions))

    kill = "os.kill(os.getpid(), 9)"
    once, always = iter([kill, "1 + 1"]), iter([kill, kill])
    with snapshot_of(make_shop(tmp_path / "shop")) as snapshot:
        assert again_if_killed(lambda: play(once)) == "2"
        with pytest.raises(ReplicaError, match="killed by SIGKILL"):
            again_if_killed(lambda: play(always))
