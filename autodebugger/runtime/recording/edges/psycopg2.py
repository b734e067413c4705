"""psycopg2, whose cursors and connections are C types."""

from __future__ import annotations

from functools import partial
from typing import Any

from .call_log import MAX_SECRETS, CallLog
from .hooks import After, Hooks
from .sql import MAX_ROWS, SqlStatement, describe_cursor, executing, fetching


def install(hooks: Hooks, extensions: dict[str, Any]) -> None:
    base = extensions["cursor"]
    fetch, scroll, factory = base.fetchmany, base.scroll, vars(base)["row_factory"]

    def describe(statement: SqlStatement, cursor: Any) -> None:
        """No hook can see `for row in cursor`. But the rows are in memory, so look and go back."""
        if cursor.name is not None or cursor.connection.async_:
            return
        describe_cursor(statement, cursor)
        if statement.columns and statement.row_count:
            theirs = factory.__get__(cursor)
            factory.__set__(cursor, None)
            try:
                rows = fetch(cursor, MAX_SECRETS if statement.secret_columns else MAX_ROWS)
            finally:
                factory.__set__(cursor, theirs)
                scroll(cursor, 0, "absolute")
            statement.add_rows(rows)

    hooks.watch(base, "execute", executing(_execute, describe))
    hooks.watch(base, "executemany", executing(_executemany, describe_cursor))
    hooks.watch(base, "callproc", executing(_callproc, describe))
    hooks.watch(base, "copy_expert", executing(_copy, describe_cursor))
    for name in ("fetchone", "fetchmany", "fetchall"):
        hooks.watch(base, name, partial(_fetch, fetching(name == "fetchone", _describe_named)))
    for name in ("commit", "rollback"):
        hooks.watch(extensions["connection"], name, partial(_end, name.upper()))


def _source(connection: Any) -> tuple[str, Any, str]:
    return "postgresql", connection.info.dbname, "format"


def _execute(
    log: CallLog, cursor: Any, query: Any, vars: Any = None, many: bool = False
) -> SqlStatement:
    text = query if isinstance(query, (str, bytes)) else query.as_string(cursor)
    # With no parameters, the driver leaves `%` alone.
    empty = not many and type(vars) in (list, tuple, dict) and not vars
    return SqlStatement(log, _source(cursor.connection), text, None if empty else vars, many)


def _executemany(log: CallLog, cursor: Any, query: Any, vars_list: Any) -> SqlStatement:
    return _execute(log, cursor, query, vars_list, many=True)


def _callproc(log: CallLog, cursor: Any, name: str, parameters: Any = ()) -> SqlStatement:
    named = isinstance(parameters, dict)
    places = [f"{key} := %({key})s" if named else "%s" for key in parameters or ()]
    return _execute(log, cursor, f"SELECT * FROM {name}({', '.join(places)})", parameters)


def _copy(log: CallLog, cursor: Any, sql: Any, *_: Any, **__: Any) -> SqlStatement:
    return _execute(log, cursor, sql)


def _fetch(before: Any, log: CallLog, cursor: Any, *_: Any, **__: Any) -> Any:
    return before(log, cursor) if cursor.name is not None or cursor.connection.async_ else None


def _describe_named(statement: SqlStatement, cursor: Any) -> None:
    statement.describe(column[0] for column in cursor.description)


def _end(text: str, log: CallLog, connection: Any) -> After | None:
    idle = connection.status == 1  # STATUS_READY
    return None if idle else SqlStatement(log, _source(connection), text).finish
