"""A real PostgreSQL on loopback. Each test process starts one at first need, and throws it away."""

import atexit
import itertools
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from autodebugger.replica.stores import postgres
from autodebugger.replica.stores.interface import Store
from autodebugger.replica.stores.servers import PrivateServers
from tests.support.outside import need_server, running
from tests.support.servers import free_port, server_folder

_numbers = itertools.count(1)


def new_database(*statements):
    """The `postgresql://` URL of a new database, as its superuser, with `statements` run in it."""
    server, name = _server(), f"scratch_{next(_numbers)}"
    sql(f"{server}/postgres", f"CREATE DATABASE {name}")
    sql(f"{server}/{name}", *statements)
    return f"{server}/{name}"


def sql(url, *statements):
    """Run statements, each committed, and return the rows of the last."""
    rows = []
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else []
    return rows


@cache
def _server():
    import pwd

    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = Path(need_server("initdb", *debian, os.environ["PATH"])).resolve().parent
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    # Not under pytest's folder, which another account may not enter.
    folder = Path(cleanup.enter_context(server_folder(prefix="postgres-")))
    user, account = None, {}
    if os.geteuid() == 0:
        user = pwd.getpwnam("nobody")
        account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        shutil.chown(folder, user.pw_uid, user.pw_gid)
    options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync"]
    made = subprocess.run(
        [programs / "initdb", *options, folder], cwd="/", capture_output=True, text=True, **account
    )
    assert made.returncode == 0, made.stderr
    # Roles whose name is `guarded` have to give their password.
    rules = folder / "pg_hba.conf"
    rules.write_text(f"host all guarded 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    port = free_port()
    settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]

    def ready():
        state = folder / "postmaster.pid"
        return state.exists() and "ready" in state.read_text().split()

    argv = [programs / "postgres", "-D", folder, "-p", port, *settings, "--autovacuum=off"]
    cleanup.enter_context(running(argv, ready, user=user, stop=signal.SIGQUIT))
    return f"postgresql://postgres@127.0.0.1:{port}"


def store_at(url):
    parts = urlsplit(url)
    login = parts.username, parts.password or ""
    return Store("PostgreSQL", parts.hostname, parts.port, parts.path[1:], *login)


@contextmanager
def copied(stores, queries=(), **options):
    """A copy of the databases, and one instance of it."""
    with PrivateServers.open() as servers, postgres.pin(stores, servers, **options) as copy:
        copy.finish(queries)
        with copy.instance() as instance:
            yield copy, instance


def session(instance, store):
    """A connection to an instance, as a replica's arrives there."""
    route = instance.route
    database = route.databases.get(store.database, store.database)
    changed = {"host": route.host, "port": route.port, "user": route.user or store.user}
    return postgres.client.connect(replace(store, database=database, **changed))
