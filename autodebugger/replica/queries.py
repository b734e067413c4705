"""SQL and Redis commands on a replica's data: its copies of servers, and its SQLite files."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from autodebugger.replica import Replica
from autodebugger.replica.stores.interface import MAX_ROWS, Rows
from autodebugger.replica.tree_copy import MAX_DATABASE_BYTES, NEVER_COPIED, is_database
from autodebugger.support.errors import InputError

SECONDS = 10
_LONGEST_VALUE = 16 * 2**20
_SQL = re.compile(
    r"[\s(]*(--|/\*|(select|with|values|table|insert|replace|update|delete|merge|truncate|create"
    r"|alter|drop|explain|analyze|show|describe|desc|pragma|call|do|begin|vacuum|attach)\b)",
    re.IGNORECASE,
)
_PRAGMAS_OF_THE_PROCESS = re.compile(r"\w+_(directory|heap_limit)|max_page_count", re.IGNORECASE)


@dataclass(frozen=True)
class QueryableStore:
    kind: str
    """`postgresql`, `mysql`, `redis` or `sqlite`."""
    name: str
    query: Callable[[str], Rows]

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


def databases_of(replica: Replica) -> list[QueryableStore]:
    stores = {(store.kind, store.address, store.database): store for store in replica.data.stores}
    found = []
    for (kind, address, name), store in stores.items():
        namesakes = sum(key[::2] == (kind, name) for key in stores)
        unique = name if namesakes == 1 else f"{name}@{address}"
        found.append(QueryableStore(kind.lower(), unique, partial(replica.data.query, store=store)))
    for file in _sqlite_files(replica.root):
        name = file.relative_to(replica.root).as_posix()
        found.append(QueryableStore("sqlite", name, partial(_query_sqlite, file)))
    return found


def choose(databases: list[QueryableStore], text: str, name: str | None) -> QueryableStore:
    """The one of that name or kind. Among several, the statement tells SQL from Redis."""
    named = [each for each in databases if name in (None, str(each), each.kind, each.name)]
    fitting = [each for each in named if (each.kind != "redis") == bool(_SQL.match(text))]
    if len(fitting := fitting or named) == 1:
        return fitting[0]
    if not fitting:
        known = ", ".join(map(str, databases))
        raise InputError(f"The replica has no database {name!r}.", f"It has {known}.")
    raise InputError(
        "The replica has several databases.", f"Name one of {', '.join(map(str, fitting))}."
    )


def _sqlite_files(root: Path) -> Iterator[Path]:
    """No link is followed, since one may lead to the live service's file."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - NEVER_COPIED)
        files = (Path(folder, name) for name in sorted(names) if not name.endswith(".py"))
        yield from (file for file in files if not file.is_symlink() and is_database(file))


def _query_sqlite(file: Path, text: str) -> Rows:
    """It runs in our own process, where no sandbox keeps it from other files."""
    until = time.monotonic() + SECONDS
    try:
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            (page,) = connection.execute("PRAGMA page_size").fetchone()
            connection.execute(f"PRAGMA max_page_count = {2 * MAX_DATABASE_BYTES // page}")
            connection.text_factory = partial(bytes.decode, errors="backslashreplace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            connection.set_authorizer(_authorize)
            connection.set_progress_handler(lambda: time.monotonic() > until, 1000)
            cursor = connection.execute(text)
            if not cursor.description:
                return Rows([], [], max(0, cursor.rowcount))
            columns = [column[0] for column in cursor.description]
            first = zip(range(MAX_ROWS), cursor, strict=False)
            rows = [list(map(_as_json, row)) for _, row in first]
            return Rows(columns, rows, len(rows) + sum(1 for _ in cursor))
    except (sqlite3.Error, ValueError) as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:
            problem = f"The statement did not finish in {SECONDS} s, and was stopped."
        elif code == sqlite3.SQLITE_AUTH:
            problem = "A statement may use only the replica's copy, and no other file or limit."
        else:
            problem = f"SQLite refused the statement: {str(error).rstrip('.')}."
        raise InputError(problem) from error


def _authorize(action: int, name: str | None, *_: str | None) -> int:
    """VACUUM INTO counts as an ATTACH."""
    is_global = action == sqlite3.SQLITE_PRAGMA and _PRAGMAS_OF_THE_PROCESS.fullmatch(name or "")
    return (
        sqlite3.SQLITE_DENY if is_global or action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK
    )


def _as_json(value: object) -> object:
    """A value's start is enough, and many whole ones could fill our memory."""
    if isinstance(value, bytes):
        return f"\\x{value[:5000].hex()}"
    if isinstance(value, float) and abs(value) == float("inf"):
        return str(value)
    return value[:10_000] if isinstance(value, str) else value
