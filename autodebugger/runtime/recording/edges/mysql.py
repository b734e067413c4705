"""PyMySQL and mysqlclient, which have the same classes."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks
from .sql import SqlStatement, describe_cursor, executing, fetching


def install(hooks: Hooks, connections: dict[str, Any]) -> None:
    cursors = import_module(".cursors", connections["__package__"])
    methods = {
        "execute": executing(_execute, describe_cursor),
        "executemany": executing(partial(_execute, many=True), describe_cursor),
        "callproc": executing(_callproc, describe_cursor),
        "fetchone": fetching(True, describe_cursor),
        "fetchmany": fetching(False, describe_cursor),
        "fetchall": fetching(False, describe_cursor),
    }
    for cls in {value for value in vars(cursors).values() if isinstance(value, type)}:
        for name in methods.keys() & vars(cls).keys():
            hooks.watch(cls, name, methods[name])
    for name in ("commit", "rollback"):
        hooks.watch(connections["Connection"], name, partial(_end, name.upper()))


def _source(connection: Any) -> tuple[str, Any, str]:
    return "mysql", getattr(connection, "db", ""), "format"


def _execute(
    log: CallLog, cursor: Any, query: Any, args: Any = None, many: bool = False
) -> SqlStatement:
    return SqlStatement(log, _source(cursor.connection), query, args, many)


def _callproc(log: CallLog, cursor: Any, procname: str, args: Any = ()) -> SqlStatement:
    return _execute(log, cursor, f"CALL {procname}({', '.join(['%s'] * len(args))})", args)


def _end(text: str, log: CallLog, connection: Any) -> After:
    return SqlStatement(log, _source(connection), text).finish
