"""asyncpg: a connection's own methods, prepared statements, which SQLAlchemy uses, and cursors."""

from __future__ import annotations

from functools import partial
from time import perf_counter
from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks
from .sql import SqlStatement


def install(hooks: Hooks, asyncpg: dict[str, Any]) -> None:
    connection, prepared = asyncpg["Connection"], asyncpg["prepared_stmt"].PreparedStatement
    # `fetch`, `fetchrow`, `fetchval` and `execute` with parameters all call `_execute`.
    hooks.watch_async(connection, "_execute", _execute)
    hooks.watch_async(connection, "execute", _script)
    hooks.watch_async(connection, "_executemany", _executemany)
    hooks.watch_async(connection, "_prepare", _prepare)
    hooks.watch_async(prepared, "_PreparedStatement__bind_execute", _prepared)
    for name in ("executemany", "fetchmany"):
        hooks.watch_async(prepared, name, _prepared_many)
    for name in ("_bind", "_bind_exec", "_exec"):
        hooks.watch_async(asyncpg["cursor"].BaseCursor, name, partial(_cursor, name != "_exec"))


def _start(log: CallLog, connection: Any, text: str, args: Any, many: bool = False) -> SqlStatement:
    return SqlStatement(
        log, ("postgresql", connection._params.database, "dollar"), text, args, many
    )


def _finish(statement: SqlStatement, result: Any, error: BaseException | None) -> None:
    """`result` is a list of records, a status such as `UPDATE 3`, or a tuple that has both."""
    statement.finish(result, error)
    rows, status = result[:2] if type(result) is tuple else (result, result)
    if type(rows) is list and rows:
        if not statement.columns:
            statement.describe(rows[0].keys())
        statement.add_rows(rows, iter)
    if type(status) in (str, bytes) and status and (count := status.split()[-1]).isdigit():
        statement.row_count = int(count)
    elif type(rows) is list:
        statement.row_count = statement.fetched


def _execute(log: CallLog, connection: Any, query: str, args: Any, *_: Any, **options: Any) -> Any:
    if options.get("ignore_custom_codec"):  # The driver is looking up a type for itself.
        return None
    return partial(_finish, _start(log, connection, query, args))


def _script(log: CallLog, connection: Any, query: str, *args: Any, **_: Any) -> After | None:
    return None if args else partial(_finish, _start(log, connection, query, None))


def _executemany(log: CallLog, connection: Any, query: str, args: Any, *_: Any, **__: Any) -> After:
    return partial(_finish, _start(log, connection, query, args, many=True))


def _prepare(log: CallLog, connection: Any, query: str, *_: Any, **__: Any) -> After:
    """A statement that the server refuses here, as for a missing column, is never executed."""
    began = perf_counter()

    def after(result: Any, error: BaseException | None) -> None:
        if error is not None:
            statement = _start(log, connection, query, None)
            statement.began = began
            statement.finish(result, error)

    return after


def _prepared(log: CallLog, prepared: Any, args: Any, *_: Any, many: bool = False) -> After:
    statement = _start(log, prepared._connection, prepared._query, args, many)
    statement.describe(attribute.name for attribute in prepared.get_attributes())

    def after(rows: Any, error: BaseException | None) -> None:
        _finish(statement, rows if error or many else (rows, prepared._last_status), error)

    return after


def _prepared_many(log: CallLog, prepared: Any, args: Any, **_: Any) -> After:
    return _prepared(log, prepared, args, many=True)


def _cursor(opens: bool, log: CallLog, cursor: Any, *_: Any) -> After:
    if opens:
        log.following[id(cursor)] = _start(log, cursor._connection, cursor._query, cursor._args)
    return partial(_finish, log.following[id(cursor)])
