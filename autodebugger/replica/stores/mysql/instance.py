"""One sandbox's copy, on a private server or in scratch databases."""

import time
from collections.abc import Sequence
from contextlib import suppress

import pymysql
from pymysql.constants import ER
from pymysql.cursors import SSCursor

from autodebugger.replica.stores.interface import MAX_ROWS, Rows, Store, StoreRoute, Write
from autodebugger.replica.stores.mysql.changes import Tracker
from autodebugger.replica.stores.mysql.client import (
    MysqlClient,
    as_json,
    code,
    failures,
    literal,
    literals,
    quoted,
)
from autodebugger.support.errors import InputError

QUERY_SECONDS = 10
_BUSY = (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, 3572)
_TRANSACTION_WORDS = ("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "XA")
_RUNNING = "command <> 'Sleep'"
_BINLOG_BYTES = 2**24


class Binlog:
    """The statements that no trigger sees, such as TRUNCATE and ALTER, as the server logs them."""

    def __init__(self, client: MysqlClient) -> None:
        self._client = client
        self._statements: list[str] = []
        self._file, self._end = "", 0
        self._find_end()

    def statements(self) -> list[str]:
        for _, _, kind, _, end, text in self._client(
            f"SHOW BINLOG EVENTS IN {literal(self._file)} FROM {self._end}"
        ):
            self._end = end
            if kind == "Query" and not text.startswith(_TRANSACTION_WORDS):
                self._statements.append(text)
        return self._statements

    def clear(self) -> None:
        self._statements = []
        if self._end > _BINLOG_BYTES:
            self._client("FLUSH BINARY LOGS")
            self._find_end()
            self._client(f"PURGE BINARY LOGS TO {literal(self._file)}")

    def _find_end(self) -> None:
        self._file, self._end = self._client("SHOW BINARY LOGS")[-1][:2]


class MySqlInstance:
    """`logins` are the replica's, and `overseer` can see and end their sessions.

    There is no `binlog` where the replica may only read and write rows.
    """

    def __init__(
        self,
        route: StoreRoute,
        logins: Sequence[Store],
        client: MysqlClient,
        tracker: Tracker,
        overseer: MysqlClient,
        binlog: Binlog | None,
    ) -> None:
        self.route = route
        self._logins, self._client, self._tracker = logins, client, tracker
        self._overseer, self._binlog = overseer, binlog

    def begin(self) -> None:
        """Nothing ages here: the server runs no events."""

    def writes(self) -> list[Write]:
        with failures("list what was written to the copy of the service's MySQL data"):
            return self._tracker.writes(self._statements())

    def reset(self) -> list[Write]:
        writes = None
        with failures("reset the copy of the service's MySQL data"):
            # A session is still listed as running for a moment after it has answered.
            self._end(self._lasting(self._sessions(_RUNNING), _RUNNING, 0.5))
            for last in (False, False, True):
                self._client(f"SET lock_wait_timeout = {30 if last else 1}")
                try:
                    if writes is None:
                        self._tracker.lock_log()
                        writes = self._tracker.undo(self._statements())
                    self._tracker.restore_counters()
                    break
                except pymysql.Error as error:
                    if last or code(error) not in _BUSY:
                        raise
                    # A transaction was left open. The server does not tell promptly whose.
                    self._client("ROLLBACK")
                    self._end(self._sessions())
            if self._binlog:
                self._binlog.clear()
        return writes or []

    def query(self, text: str, database: str) -> Rows:
        logins = self._logins
        login = next((each for each in logins if each.database == database), logins[0])
        database = database or login.database
        with failures("query the copy"), MysqlClient(login, QUERY_SECONDS + 5) as client:
            client.limit_statements(QUERY_SECONDS)
            try:
                client(f"USE {quoted(self.route.databases.get(database, database))}")
                with client.connection.cursor(SSCursor) as cursor:
                    changed = cursor.execute(text)
                    if not cursor.description:
                        return Rows([], [], changed)
                    rows = [list(map(as_json, row)) for row in cursor.fetchmany(MAX_ROWS)]
                    columns = [column[0] for column in cursor.description]
                    return Rows(columns, rows, len(rows) + sum(1 for _ in cursor))
            except pymysql.Error as error:
                raise InputError(f"The database refused the statement: {error.args[-1]}") from error

    def _statements(self) -> list[str]:
        return self._binlog.statements() if self._binlog else []

    def _sessions(self, where: str = "TRUE") -> set[int]:
        users = literals({login.user for login in self._logins})
        rows = self._overseer(
            "SELECT id FROM information_schema.processlist "
            f"WHERE user IN {users} AND id <> CONNECTION_ID() AND {where}"
        )
        return {session for (session,) in rows}

    def _lasting(self, sessions: set[int], where: str, seconds: float) -> set[int]:
        """Those of which `where` stays true for so long."""
        end = time.monotonic() + seconds
        while sessions and time.monotonic() < end:
            time.sleep(0.002)
            sessions = sessions & self._sessions(where)
        return sessions

    def _end(self, sessions: set[int]) -> None:
        """Returns once they have rolled back."""
        for session in sessions:
            with suppress(pymysql.Error):  # It has ended meanwhile.
                self._overseer(f"KILL {session}")
        self._lasting(sessions, "TRUE", 30)
