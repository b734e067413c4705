"""Copies in scratch databases on the user's own server, for a machine with no server programs.

A replica logs in as a role of ours, which owns nothing else and has no privilege, and its proxy
lets it open only its own databases. The role and the databases are named for a session that we
hold, so those of a command that was killed are known by that session's absence.
"""

import itertools
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Self

import psycopg

from autodebugger.replica.stores.interface import Store, StoreError, StoreRoute
from autodebugger.replica.stores.postgres import client, restore, undo
from autodebugger.replica.stores.postgres.client import Connection, literal, name, run
from autodebugger.replica.stores.postgres.dump import PostgresDump
from autodebugger.replica.stores.postgres.instance import LoggedInstance

_PREFIX = "autodebugger_scratch_"
_OWNER = re.compile(r"^ALTER [A-Z ]+ .* OWNER TO .*;$", re.MULTILINE)
_SKIPPED = ("ACL", "DEFAULT ACL", "COMMENT", "USER MAPPING")
_CATALOGS = ("class", "proc", "type", "constraint", "trigger", "policy", "attrdef", "namespace")
_UNFORCED = """SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', oid::regclass)
    FROM pg_class WHERE relforcerowsecurity"""
_POLICIES = """SELECT format('ALTER POLICY %I ON %s TO PUBLIC', polname, polrelid::regclass)
    FROM pg_policy WHERE EXISTS (SELECT FROM unnest(polroles) r
        WHERE CASE WHEN r <> 0 THEN pg_has_role(session_user, r, 'USAGE') END)"""


def sweep(stores: Sequence[Store]) -> None:
    """Drop what killed commands have left on this server."""
    text = f"""SELECT rolname FROM pg_roles WHERE rolname ~ '^{_PREFIX}[0-9a-f]{{12}}$'
        AND pg_has_role(oid, 'MEMBER')
        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = rolname)"""
    with client.connect(stores[0]) as server, suppress(psycopg.Error):
        for (role,) in run(server, text):
            _drop_all(server, role)


class Scratch:
    """The role, and a filled database for each dump, which instances take as their template."""

    def __init__(self, store: Store, role: str, server: Connection) -> None:
        self.store = store
        self.role = role
        self.server = server
        self.dumps: Sequence[PostgresDump] = ()
        self._numbers = itertools.count(1)

    @classmethod
    @contextmanager
    def open(cls, store: Store) -> Iterator[Self]:
        sweep([store])
        role = _PREFIX + secrets.token_hex(6)
        with (
            client.connect(store, role) as server,
            client.failing(f"Cannot make a scratch database beside {store}"),
        ):
            text = "SELECT rolsuper OR rolcreatedb AND rolcreaterole FROM pg_roles WHERE rolname ="
            if not run(server, f"{text} current_user")[0][0]:
                raise StoreError(
                    "permission",
                    f"The user `{store.user}` may not create both a scratch database and a "
                    f"restricted role for it at {store.address}.",
                    "Give it CREATEDB and CREATEROLE, or install PostgreSQL's server here.",
                )
            password = store.password.encode() or secrets.token_hex().encode()
            hashed = server.pgconn.encrypt_password(password, role.encode(), b"scram-sha-256")
            # The limit leaves the service its connections.
            ((most,),) = run(server, "SELECT current_setting('max_connections')::int / 4")
            options = f"LOGIN CONNECTION LIMIT {most} PASSWORD {literal(hashed.decode())}"
            try:
                run(server, f"CREATE ROLE {role} {options}; GRANT {role} TO CURRENT_USER")
                yield cls(store, role, server)
            finally:
                with suppress(psycopg.Error, StoreError), client.connect(store) as anew:
                    _drop_all(anew, role)

    def template(self, dump: PostgresDump) -> str:
        return f"{self.role}_{dump.database['oid']}"

    def fill(self, dumps: Sequence[PostgresDump]) -> None:
        self.dumps = dumps
        dumps[0].settings |= dumps[0].search_path
        dumps[0].settings.pop("role", None)
        with client.failing(f"Cannot make a scratch copy of {self.store}"):
            restore.give_settings(self.server, dumps[0], self.role)
            for dump in dumps:
                database = self.template(dump)
                self.create(database, restore.creation(dump.database, database, self.store.user))
                with client.connect(replace(self.store, database=database)) as connection:
                    self._restore(connection, dump)
                client.connect(replace(self.store, database=database, user=self.role)).close()
                dump.notes.append("On a scratch database the service has another user and name.")

    @contextmanager
    def instance(self) -> Iterator[LoggedInstance]:
        number = next(self._numbers)
        names = {each.store.database: f"{self.template(each)}_{number}" for each in self.dumps}
        yield _ScratchInstance(self, StoreRoute(self.store.host, self.store.port, self.role, names))

    def create(self, database: str, statement: str) -> None:
        run(self.server, statement)
        run(self.server, f"REVOKE ALL ON DATABASE {database} FROM PUBLIC")
        run(self.server, f"GRANT ALL ON DATABASE {database} TO {self.role}")

    def _restore(self, connection: Connection, dump: PostgresDump) -> None:
        restore.prepare(connection, dump)
        with suppress(psycopg.errors.InsufficientPrivilege):
            run(connection, f"GRANT ALL ON SCHEMA public TO {self.role}")
        before, after = restore.split(
            [
                replace(each, sql=_OWNER.sub("", each.sql))
                for each in dump.entries
                if each.kind not in _SKIPPED
            ]
        )
        for entry in before:
            if entry.kind == "EXTENSION" and entry.name in restore.REACHING:
                dump.notes.append(f"The copy lacks {entry.name}, which reaches other servers.")
            else:
                run(connection, f"SET ROLE {'NONE' if entry.kind == 'EXTENSION' else self.role}")
                restore.create(connection, dump, entry)
        run(connection, f"SET ROLE {self.role}")
        client.configure(connection, dump.search_path, local=False)
        run(connection, ";".join(each for (each,) in run(connection, _UNFORCED)))
        for relation in dump.relations:
            if relation.kind != "m":
                run(connection, f"SET ROLE {'NONE' if relation.extension else self.role}")
                restore.load(connection, dump, relation)
        run(connection, f"SET ROLE {self.role}")
        for entry in after:
            restore.create(connection, dump, entry)
        for view in sorted(dump.relations, key=lambda each: each.oid):
            if view.kind == "m":
                run(connection, f"REFRESH MATERIALIZED VIEW {view.sql}")
                dump.notes.append(f"The materialized view {view.label} is refreshed in the copy.")
        run(connection, "SET ROLE NONE")
        restore.finish(connection, dump)
        undo.install(connection)
        # The role owns the tables, so row security has to be forced on it as it is on the service.
        forced = (
            f"ALTER TABLE {t.sql} FORCE ROW LEVEL SECURITY" for t in dump.relations if t.filtered
        )
        run(connection, ";".join((*forced, *(each for (each,) in run(connection, _POLICIES)))))
        run(connection, "DELETE FROM autodebugger.log")


class _ScratchInstance(LoggedInstance):
    unlogged = "SELECT {}, {}".format(
        ", ".join(
            f"(SELECT sum(xmin::text::int8) FROM pg_{each} WHERE oid >= 16384)"
            for each in _CATALOGS
        ),
        "(SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid >= 16384)",
    )

    def __init__(self, scratch: Scratch, route: StoreRoute) -> None:
        super().__init__(route, scratch.dumps)
        self._scratch = scratch
        databases = literal(list(route.databases.values()))
        self.sessions = f"usename = '{scratch.role}' AND datname = ANY({databases})"

    def _create(self, running: ExitStack) -> None:
        for dump in self._dumps:
            database, template = (
                self.route.databases[dump.store.database],
                self._scratch.template(dump),
            )
            running.callback(_drop, self._scratch.server, database)
            self._scratch.create(database, f"CREATE DATABASE {database} TEMPLATE {template}")

    def _connect(self, dump: PostgresDump) -> Connection:
        database = self.route.databases[dump.store.database]
        connection = client.connect(replace(self._scratch.store, database=database))
        if connection.info.parameter_status("is_superuser") == "on":
            self.unlogged = "SELECT count(*) FROM pg_largeobject_metadata"  # It has event triggers.
        return connection

    def _login(self, database: str) -> Store:
        if database not in self.route.databases:
            raise StoreError("other", f"There is no copy of the database `{database}`.")
        database = self.route.databases[database]
        return replace(self._scratch.store, database=database, user=self._scratch.role)


def _drop(server: Connection, database: str) -> None:
    """One that cannot be dropped now is left to `sweep`."""
    ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename IS NOT NULL"
    with suppress(psycopg.Error):
        run(server, f"ALTER DATABASE {name(database)} ALLOW_CONNECTIONS false")
        run(server, f"{ending} AND datname = %s", database)
    with suppress(psycopg.Error):
        run(server, f"DROP DATABASE {name(database)}")


def _drop_all(server: Connection, role: str) -> None:
    text = "SELECT datname FROM pg_database WHERE starts_with(datname, %s)"
    for (database,) in run(server, text, f"{role}_"):
        _drop(server, database)
    left = run(server, text, f"{role}_")
    if not left:  # The role is how `sweep` finds them.
        run(server, f"DROP ROLE IF EXISTS {role}")
