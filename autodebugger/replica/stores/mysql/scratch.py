"""Scratch databases on the user's own server, for a machine with no server programs.

The replica logs in as a new user who may read and write their rows, and nothing else. The schema
belongs to a second new user, so that no copied trigger, view or routine can reach further.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import pymysql

from autodebugger.replica.stores.interface import Store, StoreError, StoreRoute
from autodebugger.replica.stores.mysql.changes import Tracker
from autodebugger.replica.stores.mysql.client import MysqlClient, failures, literal, quoted
from autodebugger.replica.stores.mysql.dump import MysqlDump, prepare
from autodebugger.replica.stores.mysql.instance import MySqlInstance

_NAME = re.compile(r"autodebugger_[0-9a-f]{12}")
_ROW_RIGHTS = "SELECT, INSERT, UPDATE, DELETE, EXECUTE, LOCK TABLES, CREATE TEMPORARY TABLES"
_OWNER_RIGHTS = f"{_ROW_RIGHTS}, CREATE, ALTER, INDEX, REFERENCES, TRIGGER, CREATE VIEW, "
_OWNER_RIGHTS += "SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE"
_CATALOGS = {"information_schema", "performance_schema"}
_OTHER_DATABASE = re.compile(r"REFERENCES `(?:[^`]|``)*`\.|nextval\(`[^`]*`\.")


def sweep(stores: Sequence[Store]) -> None:
    """Drop what a killed run left. A run holds a lock by the name of its databases."""
    with (
        failures(f"remove old scratch databases at {stores[0].address}"),
        MysqlClient(stores[0]) as live,
    ):
        for (name,) in live("SHOW DATABASES"):
            if _NAME.fullmatch(name) and live.value(f"SELECT GET_LOCK('{name}', 0)"):
                _drop(live, stores[0], name)


@contextmanager
def instance(stores: Sequence[Store], dump: MysqlDump) -> Iterator[MySqlInstance]:
    store, home = stores[0], f"autodebugger_{secrets.token_hex(6)}"
    names = {each.database: f"{home}_{number}" for number, each in enumerate(stores)}
    if len({each.password for each in stores}) > 1:
        raise _refusal(store, "the service has several passwords there")
    for name, definition in dump.schema.definitions.items():
        if name.kind == "TABLE" and _OTHER_DATABASE.search(definition.sql):
            raise _refusal(store, f"the table {name.sql} names a database, which may be a live one")
    with ExitStack() as cleanup:
        with failures(f"make a scratch database at {store.address}"):
            live = cleanup.enter_context(MysqlClient(store))
            live(f"DO GET_LOCK('{home}', 0)")
            cleanup.callback(_drop_quietly, live, store, home)
            owner = replace(store, user=f"{home}_owner", password=secrets.token_urlsafe() + "aA1!")
            try:
                _create(live, owner, _OWNER_RIGHTS, [home, *names.values()])
                _create(live, replace(store, user=home), _ROW_RIGHTS, list(names.values()))
            except pymysql.Error as error:
                raise _refusal(
                    store,
                    "the service's user must be able to create databases and users, and to grant "
                    f"rights on databases named `autodebugger_%` ({error.args[-1]})",
                ) from error
            overseer = cleanup.enter_context(MysqlClient(replace(store, user=home)))
            seen = {name for (name,) in overseer("SHOW DATABASES")}
            if others := seen - _CATALOGS - set(names.values()):
                raise _refusal(store, f"every user may open `{min(others)}`")
            client = cleanup.enter_context(MysqlClient(owner))
            prepare(client)
            client("SET innodb_lock_wait_timeout = 1")
            if not client.mariadb:
                client("SET information_schema_stats_expiry = 0")
            dump.load(client, names, "CURRENT_USER")
            live_names = {ours: theirs for theirs, ours in names.items()}
            Tracker(client, live_names, home).install()
            tracker = Tracker(client, live_names, home)
        route = StoreRoute(store.host, store.port, home, names)
        logins = [replace(each, user=home) for each in stores]
        yield MySqlInstance(route, logins, client, tracker, overseer, None)


def _refusal(store: Store, why: str) -> StoreError:
    return StoreError(
        "programs",
        f"A replica cannot be kept to a scratch database at {store.address}: {why}.",
        "Install the server's programs on this machine, and a private server is used.",
    )


def _account(live: MysqlClient, user: str) -> str:
    """For the host that the service's own account is for."""
    return f"{quoted(user)}@{quoted(live.value('SELECT CURRENT_USER()').rpartition('@')[2])}"


def _create(live: MysqlClient, login: Store, rights: str, databases: Sequence[str]) -> None:
    for database in databases:
        live(f"CREATE DATABASE IF NOT EXISTS {database}")
    account = _account(live, login.user)
    live(f"CREATE USER {account} IDENTIFIED BY {literal(login.password)}")
    for database in databases:
        live(f"GRANT {rights} ON {quoted(database)}.* TO {account}")


def _drop(live: MysqlClient, store: Store, home: str) -> None:
    """The database `home` goes last, since a later sweep finds the rest by it."""
    # A session that is still in a transaction would make the drop wait.
    with suppress(pymysql.Error), MysqlClient(replace(store, user=home)) as replica:
        for session, user, *_ in replica("SHOW PROCESSLIST"):
            if user == home and session != replica.value("SELECT CONNECTION_ID()"):
                replica(f"KILL {session}")
    live("SET lock_wait_timeout = 30, foreign_key_checks = 0")
    try:
        for user in (home, f"{home}_owner"):
            live(f"DROP USER IF EXISTS {_account(live, user)}")
    except pymysql.OperationalError as error:
        if error.args[0] != 1227:  # Who may not drop users has created none.
            raise
    for (name,) in sorted(live("SHOW DATABASES"), reverse=True):
        if re.fullmatch(rf"{home}(_\d+)?", name):
            live(f"DROP DATABASE {name}")


def _drop_quietly(live: MysqlClient, store: Store, home: str) -> None:
    """If the server has gone meanwhile, the next run sweeps."""
    with suppress(pymysql.Error):
        _drop(live, store, home)
