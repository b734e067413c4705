"""One sandbox's copy, on a private server or in scratch databases."""

from collections.abc import Sequence
from contextlib import suppress

import pymysql
from pymysql.constants import ER
from pymysql.cursors import SSCursor

from autodebugger.replica.stores.interface import MAX_ROWS, Route, Rows, Store, Write
from autodebugger.replica.stores.mysql.changes import Tracker
from autodebugger.replica.stores.mysql.client import (
    Client,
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
_BINLOG_BYTES = 2**24


class Binlog:
    """The statements that no trigger sees, such as TRUNCATE and ALTER, as the server logs them."""

    def __init__(self, client: Client) -> None:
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
        route: Route,
        logins: Sequence[Store],
        client: Client,
        tracker: Tracker,
        overseer: Client,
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
            self._end_sessions("command <> 'Sleep'")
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
                    self._end_sessions("TRUE")
            if self._binlog:
                self._binlog.clear()
        return writes or []

    def query(self, text: str, database: str) -> Rows:
        logins = self._logins
        login = next((each for each in logins if each.database == database), logins[0])
        database = database or login.database
        with failures("query the copy"), Client(login, QUERY_SECONDS + 5) as client:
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

    def _end_sessions(self, where: str) -> None:
        """Returns once they have rolled back."""
        users = literals({login.user for login in self._logins})
        listing = "SELECT id FROM information_schema.processlist WHERE"
        doomed = self._overseer(f"{listing} user IN {users} AND id <> CONNECTION_ID() AND {where}")
        for (session,) in doomed:
            with suppress(pymysql.Error):  # It has ended meanwhile.
                self._overseer(f"KILL {session}")
        for _ in range(3000) if doomed else ():
            if not self._overseer(f"{listing} id IN {literals(each for (each,) in doomed)}"):
                break
            self._overseer("DO SLEEP(0.01)")
