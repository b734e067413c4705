"""The journal in a PostgreSQL database, which a team shares."""

import re
import zlib
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, create_engine, text

from autodebugger.journal.sql import SqlStore
from autodebugger.journal.store import Away
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.plaintext import one_line

ANSWER_SECONDS = 10.0
"""The longest wait for a statement, or for another writer. After it the database counts as away."""
_LOCKS = 0x41444A4C
"""Keeps our advisory locks apart from those of other programs."""
# libpq gives no error code while it connects. A refusal in other words counts as an outage.
_TURNED_AWAY = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba|permission denied for"
)
_DEFAULTS = {
    "application_name": "autodebugger",
    "connect_timeout": 5,
}


class _Connection(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges packets, so no setting of libpq ends the wait."""

    def wait(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(*arguments, **{**options, "timeout": ANSWER_SECONDS})
        except psycopg.errors._WaitTimeout as error:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {ANSWER_SECONDS:g} s") from error


class PostgresStore(SqlStore):
    """It connects at first use, which is `prepare`. Listings hold only the runs of `project`."""

    def __init__(self, url: str, project: str = "") -> None:
        scheme, _, rest = url.strip().partition("://")
        try:
            if scheme.partition("+")[0].lower() not in ("postgresql", "postgres"):
                raise ValueError(scheme)
            given = conninfo_to_dict(f"postgresql://{rest}")
            # A password with a bare @ or / in it spills into these, which messages show.
            if "@" in f"{given.get('host')}{given.get('dbname')}":
                raise ValueError("misplaced password")
            if not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
                raise ValueError("port")
        except (psycopg.Error, ValueError):
            raise InputError(
                "AD_DATABASE_URL is not a PostgreSQL URL.",
                "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with signs such as @ or / "
                "in the password as %40 or %2F.",
            ) from None
        self._conninfo = make_conninfo("", **{**_DEFAULTS, **given})  # type: ignore[arg-type]
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        engine = create_engine("postgresql+psycopg://", creator=self._open, pool_pre_ping=True)
        super().__init__(engine, f"postgresql://{place}/{given.get('dbname', '')}", project)

    def _open(self) -> psycopg.Connection:
        # A prepared statement keeps the plan that suited an empty table, and poolers refuse it.
        connection = _Connection.connect(self._conninfo, prepare_threshold=None)
        # Whatever the server's default, a writer must see what came while it waited for the lock.
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return connection

    def _begin(self, connection: Connection, lock: str | None) -> None:
        if lock is not None:
            # Or a writer that is suspended, or cut off, would keep the run from all others.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            connection.execute(
                text("SELECT pg_advisory_xact_lock(CAST(:ours AS int), CAST(:key AS int))"),
                {"ours": _LOCKS, "key": zlib.crc32(lock.encode()) >> 1},
            )

    def _failure(self, error: BaseException | None) -> UnreachableError:
        cause = one_line(str(error).partition("\n")[0], 300).rstrip(".")
        problem = f"Cannot use the journal {self.name}: {cause}."
        if isinstance(error, psycopg.errors.DuplicateTable):
            return UnreachableError(problem, "Give the journal a database or a schema of its own.")
        if isinstance(error, psycopg.OperationalError) and not _TURNED_AWAY.search(str(error)):
            return Away(problem, "Check the server, and AD_DATABASE_URL.")
        return UnreachableError(problem, "Check AD_DATABASE_URL, and the rights of its user.")
