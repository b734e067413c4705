"""psycopg 3, with and without asyncio."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import Any

from .call_log import CallLog
from .hooks import After, Before, Hooks, begin, call_log, end
from .sql import SqlStatement, executing, fetching

_TRANSACTIONS = (b"COMMIT", b"ROLLBACK", b"SAVEPOINT", b"RELEASE")


def install(hooks: Hooks, psycopg: dict[str, Any]) -> None:
    for prefix, watch, step in (
        ("", hooks.watch, "__next__"),
        ("Async", hooks.watch_async, "__anext__"),
    ):
        for cls in (psycopg[f"{prefix}Cursor"], psycopg[f"{prefix}ServerCursor"]):
            watch(cls, "execute", executing(_start, _describe))
            watch(cls, "executemany", executing(partial(_start, many=True), _describe))
            for name in ("fetchone", step, "fetchmany", "fetchall"):
                watch(cls, name, fetching(name in ("fetchone", step), _describe))
        cursor = psycopg[f"{prefix}Cursor"]
        hooks.wrap(cursor, "stream", partial(_streaming, _rows_async if prefix else _rows))
        hooks.wrap(cursor, "_start_copy_gen", partial(_stepping, _copy))
    # `commit()` and `with transaction()` both end here, and only when there is something to send.
    hooks.wrap(psycopg["BaseConnection"], "_exec_command", partial(_stepping, _command))


def _start(
    log: CallLog, cursor: Any, query: Any, params: Any = None, many: bool = False, **keywords: Any
) -> SqlStatement:
    text = query if isinstance(query, (str, bytes)) else query.as_string(cursor)
    source = "postgresql", cursor.connection.pgconn.db, _style(cursor.__class__)
    return SqlStatement(log, source, text, keywords.get("params_seq", params), many)


@lru_cache(32)
def _style(cls: Any) -> str:
    return "dollar" if any(base.__name__ == "RawCursorMixin" for base in cls.__mro__) else "format"


def _describe(statement: SqlStatement, cursor: Any) -> None:
    result = cursor.pgresult  # `description` makes an object of each column, which is slow.
    names = [
        result.fname(n).decode(errors="replace") for n in range(result.nfields if result else 0)
    ]
    statement.describe(names, None if hasattr(cursor, "itersize") else cursor.rowcount)


def _copy(log: CallLog, cursor: Any, statement: Any, params: Any = None) -> After:
    return _start(log, cursor, statement, params).finish


def _command(log: CallLog, connection: Any, command: Any, *_: Any, **__: Any) -> After | None:
    if type(command) is bytes and command.startswith(_TRANSACTIONS):
        return SqlStatement(log, ("postgresql", connection.pgconn.db, "format"), command).finish
    return None


def _stepping(before: Before, original: Any) -> Any:
    """Wrap one of the generators that psycopg's two kinds of connection drive."""

    def steps(arguments: Any, keywords: Any) -> Generator[Any, Any, Any]:
        after = begin(before, arguments, keywords)
        try:
            result = yield from original(*arguments, **keywords)
        except BaseException as error:
            end(after, None, error)
            raise
        end(after, result, None)
        return result

    return lambda *a, **k: original(*a, **k) if call_log() is None else steps(a, k)


def _streaming(follow: Any, original: Any) -> Any:
    def stream(cursor: Any, *arguments: Any, **keywords: Any) -> Any:
        rows, log = original(cursor, *arguments, **keywords), call_log()
        with suppress(Exception):
            if log is not None:
                return follow(rows, _start(log, cursor, *arguments, **keywords), cursor)
        return rows

    return stream


def _rows(rows: Any, statement: SqlStatement, cursor: Any) -> Iterator[Any]:
    try:
        with closing(rows):
            for row in rows:
                _note(statement, cursor, row)
                yield row
    except Exception as error:
        end(statement.finish, None, error)
        raise
    statement.finish()


async def _rows_async(rows: Any, statement: SqlStatement, cursor: Any) -> AsyncIterator[Any]:
    try:
        async for row in rows:
            _note(statement, cursor, row)
            yield row
    except Exception as error:
        end(statement.finish, None, error)
        raise
    finally:
        await rows.aclose()
    statement.finish()


def _note(statement: SqlStatement, cursor: Any, row: Any) -> None:
    with suppress(Exception):
        if not statement.columns:
            statement.finish()
            _describe(statement, cursor)
            statement.row_count = None
        statement.add_rows([row])
