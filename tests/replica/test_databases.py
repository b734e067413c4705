"""Real servers and their own C clients. `live` is the service's database, and `scratch` is not."""

import os
import shlex
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from autodebugger.problem.exchange import Request
from autodebugger.replica import Allowance, confinement, gaps
from autodebugger.replica.live_databases import Databases
from autodebugger.replica.supervisor import wire
from autodebugger.support.errors import ReplicaError
from tests.support.outside import need_server, running
from tests.support.postgres import new_database, sql
from tests.support.servers import free_port, listening, server_folder, wait_for
from tests.support.shop import evaluate, make_shop, snapshot_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(gaps()), reason="this system cannot confine a replica in full"),
]


# Sends each message and reads an answer. A fork hangs up only after the request has ended.
LEAVES_LATE = """
import os, socket, sys, time
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
for message in sys.argv[2:]:
    client.sendall(bytes.fromhex(message))
    client.recv(1000)
if not os.fork():
    os.closerange(0, 3)
    time.sleep(0.3)
"""


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout


@contextmanager
def postgresql(folder):
    urls = [new_database("create table orders (n int)") for _ in range(2)]
    live, scratch = map(urlsplit, urls)
    header, login = struct.pack("!IHH", 0, 3, 0), {"user": "postgres", "database": live.path[1:]}
    yield SimpleNamespace(
        live=live.path[1:],
        scratch=scratch.path[1:],
        port=live.port,
        url=f"postgresql://postgres@127.0.0.1:{live.port}",
        client=f"{need_server('psql')} -U postgres -c 'insert into orders values (1)'",
        tcp=f"-h 127.0.0.1 -p {live.port} -d",
        login=[wire.with_postgresql_options(header, login).hex()],
        orders=lambda: [sql(url, "select count(*) from orders")[0][0] for url in urls],
    )


@contextmanager
def redis(folder):
    port, path, cli = free_port(), folder / "redis.sock", need_server("redis-cli")
    options = ["--bind", "127.0.0.1", "--port", port, "--unixsocket", path, "--save", ""]
    with running([need_server("redis-server"), *options], lambda: path.exists()):
        yield SimpleNamespace(
            live="0",
            scratch="5",
            port=port,
            url=f"redis://127.0.0.1:{port}",
            client=f"echo rpush orders 1 | {cli}",
            tcp=f"-p {port} -n",
            unix=f"-s {path} -n",
            orders=lambda: [int(shell(f"{cli} -p {port} -n {n} llen orders")) for n in (0, 5)],
            detours=[
                f"printf '{commands}' | {cli} -p {port} -n 5"
                for commands in ("select 0\\nrpush orders 1", "flushall", "swapdb 0 5")
            ],
        )


@contextmanager
def mysql(folder):
    port, path = free_port(), folder / "mysql.sock"
    server = need_server("mariadbd", "/usr/sbin", os.environ["PATH"])
    cli = f"{need_server('mariadb')} --no-defaults -N"
    options = [f"--datadir={folder}", f"--socket={path}", f"--port={port}", "--user=root"]
    options += ["--bind-address=127.0.0.1", "--skip-grant-tables", "--innodb-log-file-size=4M"]
    tcp, names = f"-h 127.0.0.1 -P {port}", ("live", "scratch")
    login = struct.pack("<IIB23x", 0x8208, 2**24, 45) + b"root\0\5proof" + b"live\0"
    with running([server, "--no-defaults", *options], lambda: path.exists() and listening(port)):
        for name in names:
            shell(f"{cli} {tcp} -e 'create database {name}; create table {name}.orders (n int)'")
        yield SimpleNamespace(
            live="live",
            scratch="scratch",
            port=port,
            url=f"mysql://127.0.0.1:{port}",
            client=f"{cli} -e 'insert into orders values (1)'",
            tcp=tcp,
            login=["", wire.as_mysql_packet(1, login).hex()],
            unix=f"-S {path}",
            orders=lambda: [
                int(shell(f"{cli} {tcp} -e 'select count(*) from orders' {name}")) for name in names
            ],
            detours=[
                f"{cli} {tcp} -e '{statement}' scratch"
                for statement in (
                    "use live; insert into orders values (1)",
                    "insert into `live`.orders values (1)",
                    "drop database live",
                )
            ]
            + [f"{cli} {tcp} -e 'insert into other.orders values (1)'"],
        )


@pytest.fixture(scope="module", params=[postgresql, redis, mysql])
def server(request):
    with server_folder() as name, request.param(Path(name).resolve()) as server:
        server.repo = make_shop(Path(name).resolve() / ".shop")
        # The live database is named in the code alone, as a default.
        server.order = f"{server.client} {server.tcp} ${{STORE_DB:-{server.live}}}"
        yield server


def running_in_shell(command):
    return f"__import__('subprocess').getoutput({command!r})"


@contextmanager
def replica_of(server, command, given, env=()):
    """A replica of a service whose request runs `command`, with `given` as `--replica-env`."""
    allowance = Allowance.of(given.items(), [f"127.0.0.1:{server.port}"])
    request = Request("POST", "/eval", body=running_in_shell(command).encode())
    with (
        snapshot_of(server.repo, allowance=allowance, env=env) as snapshot,
        snapshot.kept_from_live_data([request]).start(runtime=False) as replica,
    ):
        yield lambda command=command: evaluate(replica, running_in_shell(command))


def test_with_no_replica_env_no_database_opens(server):
    before = server.orders()
    with replica_of(server, server.order, {}) as order:
        assert f"database `{server.live}` at 127.0.0.1:{server.port}" in order()
    assert server.orders() == before


def test_a_scratch_database_on_the_live_server_works_and_leads_nowhere_else(server):
    live, scratch = server.orders()
    with replica_of(server, server.order, {"STORE_DB": server.scratch}) as order:
        assert order() in ("'INSERT 0 1'", "'1'", "''")
        for detour in getattr(server, "detours", ()):
            assert "A replica may not open" in order(detour)
    assert server.orders() == [live, scratch + 1]


def test_a_variable_that_the_service_ignores_opens_nothing(server):
    before = server.orders()
    with replica_of(server, server.order, {"URL": f"{server.url}/{server.scratch}"}) as order:
        assert "which the live service uses" in order()
    assert server.orders() == before


def test_naming_the_live_database_as_scratch_is_refused(server):
    before, url = server.orders(), f"{server.url}/{server.live}"
    cases = [
        (server.order, {"STORE_DB": server.live}, {}),
        ("true", {"URL": url.replace("127.0.0.1", "localhost")}, {"URL": url}),
        ("true", {}, {"URL": url}),
    ]
    if hasattr(server, "unix"):
        by_socket = f"{server.client} {server.unix} {server.live}"
        cases.append((by_socket, {"URL": url}, {}))
    for command, given, env in cases:
        with (
            pytest.raises(ReplicaError, match=f"live service uses the .* database `{server.live}`"),
            replica_of(server, command, given, env),
        ):
            pass
    assert server.orders() == before


@pytest.mark.parametrize("server", [postgresql, mysql], indirect=True)
def test_the_live_database_is_known_though_its_client_hangs_up_after_the_request(server):
    client = shlex.join([sys.executable, "-c", LEAVES_LATE, str(server.port), *server.login])
    with (
        pytest.raises(ReplicaError, match=f"live service uses the .* database `{server.live}`"),
        replica_of(server, client, {"STORE_DB": server.live}),
    ):
        pass


@pytest.mark.parametrize("server", [postgresql], indirect=True)
def test_a_client_that_insists_on_tls_is_seen_though_it_hangs_up_after_the_request(server):
    asks_tls = (8).to_bytes(4) + wire.ASKS_TLS
    client = shlex.join([sys.executable, "-c", LEAVES_LATE, str(server.port), asks_tls.hex()])
    request = Request("POST", "/eval", body=running_in_shell(client).encode())
    with snapshot_of(server.repo) as snapshot:
        stores, _ = snapshot.find_stores([request])
    assert [(each.port, each.tls) for each in stores] == [(server.port, {"sslmode": "require"})]


def test_a_scratch_database_that_does_not_exist_does_not_fall_back_on_the_live_one(server):
    before = server.orders()
    with replica_of(server, server.order, {"STORE_DB": "99"}) as order:
        order()
    assert server.orders() == before


@pytest.mark.parametrize("server", [postgresql, redis], indirect=True)
def test_encryption_that_would_hide_the_database_is_refused_by_address(server):
    encrypted = {
        "postgresql": f"PGSSLMODE=require {server.order}",
        "redis": f"{server.order} --tls --insecure",
    }[server.url.partition(":")[0]]
    allowance = Allowance.of([("STORE_DB", server.scratch)], [f"127.0.0.1:{server.port}"])
    with (
        snapshot_of(
            server.repo, allowance=allowance, env={"URL": f"{server.url}/{server.live}"}
        ) as taken,
        taken.start(runtime=False) as replica,
    ):
        evaluate(replica, running_in_shell(encrypted))
        wait_for(lambda: replica.notes().refused)
        assert f"encrypted connection to 127.0.0.1:{server.port}" in replica.notes().refused[0][1]


def test_an_open_connection_shows_that_a_server_is_the_live_one(tmp_path, monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        snapshot_of(make_shop(tmp_path)) as taken,
    ):
        host, port = server.getsockname()
        service = replace(taken.service, workers=(os.getpid(),))
        new = Allowance.of([("URL", f"redis://{host}:{port}/3")], [f"{host}:{port}"])
        assert Databases.of(service, new).access()[f"{host}:{port}"]["scratch"] == ["3"]
        with socket.create_connection((host, port)):
            # Which database that connection is to, nothing says.
            unknown = Databases.of(service, new)
    assert unknown.access()[f"{host}:{port}"]["scratch"] == []
    monkeypatch.setattr(confinement, "can_supervise", lambda: False)
    with pytest.raises(ReplicaError, match=f"may use {host}:{port}"):
        unknown.check()


def test_the_same_name_on_another_server_works(server):
    live, scratch = server.orders()
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        default = f"${{STORE_PORT:-{elsewhere.getsockname()[1]}}}"
        command = (
            f"{server.client} {server.tcp.replace(str(server.port), default)} {server.scratch}"
        )
        with replica_of(server, command, {"STORE_PORT": str(server.port)}) as order:
            order()
    assert server.orders() == [live, scratch + 1]
