"""sqlite3, whose cursors and connections are C types."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from .call_log import CallLog
from .hooks import After, Hooks, end
from .sql import SqlStatement, describe_cursor, executing

_SOURCE = "sqlite", "", "qmark"


class _Tap:
    """A row factory around the cursor's own. Nothing else sees the rows of `for row in cursor`."""

    def __init__(self, theirs: Any, statement: SqlStatement) -> None:
        self.theirs = theirs
        self.statement: SqlStatement | None = statement

    def __call__(self, cursor: Any, row: tuple[Any, ...]) -> Any:
        if self.statement is not None:
            try:
                self.statement.add_rows((row,), iter)
            except Exception:
                self.statement = None
        return row if self.theirs is None else self.theirs(cursor, row)


def install(hooks: Hooks, sqlite3: dict[str, Any]) -> None:
    cursors, connections = sqlite3["Cursor"], sqlite3["Connection"]
    slot = vars(cursors)["row_factory"]
    tapped: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def theirs(cursor: Any) -> Any:
        factory = slot.__get__(cursor)
        return factory.theirs if type(factory) is _Tap else factory

    def set_theirs(cursor: Any, factory: Any) -> None:
        if type(tap := slot.__get__(cursor)) is _Tap:
            tap.theirs = factory
        else:
            slot.__set__(cursor, factory)

    def untap(cursor: Any) -> None:
        slot.__set__(cursor, theirs(cursor))

    def untap_all() -> None:
        for reference in tapped.valuerefs():
            if (cursor := reference()) is not None:
                untap(cursor)

    def describe(statement: SqlStatement, cursor: Any) -> None:
        describe_cursor(statement, cursor)
        if statement.columns:
            statement.row_count = None
            slot.__set__(cursor, _Tap(theirs(cursor), statement))
            tapped[id(cursor)] = cursor

    def untapping(original: Any) -> Any:
        """A cursor may be shared, and another request's rows are not this one's."""

        def execute(cursor: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if type(slot.__get__(cursor)) is _Tap:
                untap(cursor)
            try:
                return original(cursor, *arguments, **keywords)
            except BaseException as error:
                end(None, None, error)
                raise

        return execute

    hooks.replace(cursors, "row_factory", property(theirs, set_theirs))
    hooks.on_removal(untap_all)
    for name, start in (("execute", _execute), ("executemany", partial(_execute, many=True))):
        hooks.watch(cursors, name, executing(start, describe))
        if sys.version_info >= (3, 11):  # Before, the connection's method called the cursor's.
            hooks.watch(connections, name, partial(_shortcut, start, describe))
    hooks.watch(cursors, "executescript", executing(_execute, lambda *_: None))
    hooks.wrap(cursors, "execute", untapping)
    hooks.watch(connections, "commit", partial(_end, "COMMIT"))
    hooks.watch(connections, "rollback", partial(_end, "ROLLBACK"))
    hooks.watch(connections, "__exit__", _exit)


def _execute(
    log: CallLog, _: Any, sql: str, parameters: Any = None, many: bool = False
) -> SqlStatement:
    return SqlStatement(log, _SOURCE, sql, parameters, many)


def _shortcut(start: Any, describe: Any, log: CallLog, *arguments: Any) -> After:
    statement = start(log, *arguments)

    def after(cursor: Any, error: BaseException | None) -> None:
        statement.finish(cursor, error)
        if error is None:
            describe(statement, cursor)

    return after


def _end(text: str, log: CallLog, connection: Any) -> After | None:
    """Before Python 3.10, `__exit__` calls `commit` or `rollback`."""
    outer = log.following.get(id(connection))
    if not connection.in_transaction or (type(outer) is SqlStatement and outer.seconds is None):
        return None
    statement = log.following[id(connection)] = SqlStatement(log, _SOURCE, text)
    return statement.finish


def _exit(log: CallLog, connection: Any, kind: Any, *_: Any) -> After | None:
    return _end("COMMIT" if kind is None else "ROLLBACK", log, connection)
