"""Plans from a SQLite file, which is opened read-only."""

import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from autodebugger.incident.diagnostics.databases import Database, QueryPlan, Scan, Value
from autodebugger.incident.diagnostics.query_guard import CheckedQuery, aliases_in_view
from autodebugger.support.errors import InputError, RefusedError, UnreachableError

_STEP = re.compile(
    r"(?P<verb>SCAN|SEARCH) (?:TABLE )?(?P<table>.+?)(?: AS \S+)?"
    r"(?: USING (?P<automatic>AUTOMATIC )?(?:PARTIAL )?(?:COVERING )?"
    r"(?:INDEX ?(?P<index>[^(]*?)|(?P<key>(?:INTEGER )?PRIMARY KEY))(?: ?\(.*\))?"
    r"| VIRTUAL TABLE .*)?(?: LEFT-JOIN)?"
)
_INDEXES = """
    SELECT coalesce(sql, name) FROM sqlite_master
    WHERE type = 'index' AND tbl_name = ? COLLATE NOCASE ORDER BY name
"""
_NOT_REACHED = (
    "SQLITE_CANTOPEN",
    "SQLITE_NOTADB",
    "SQLITE_BUSY",
    "SQLITE_CORRUPT",
    "SQLITE_INTERRUPT",
)


def explain(
    database: Database, query: CheckedQuery, values: Sequence[Value] | None, timeout: float
) -> QueryPlan:
    if "load_extension" in query.functions:
        raise RefusedError("The query calls load_extension, which runs a library.")
    given = values or [None] * len(query.parameters)
    deadline = time.monotonic() + timeout
    uri = f"{Path(database.address).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=timeout)) as connection:
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            connection.execute("PRAGMA query_only = ON")
            tables = _tables(connection, query)
            steps = connection.execute(
                f"EXPLAIN QUERY PLAN {query.text}",
                {f"p{number}": value for number, value in enumerate(given, 1)},
            ).fetchall()
            scans = [scan for step in steps if (scan := _scan(step[3], tables))]
            indexes = {
                scan.table: tuple(row[0] for row in connection.execute(_INDEXES, [scan.table]))
                for scan in scans
            }
    except (sqlite3.Error, OverflowError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_NOT_REACHED):
            raise UnreachableError(
                f"Cannot read the database {database.name} at {database.address}: {error}."
            ) from error
        fault = str(error).rstrip(".")
        raise InputError(f"The database {database.name} cannot plan the query: {fault}.") from error
    depths, lines = {0: -1}, []
    for step, parent, _, detail in steps:
        depths[step] = depths.get(parent, -1) + 1
        lines.append("  " * depths[step] + detail)
    return QueryPlan(
        database=database.name,
        engine="sqlite",
        text="\n".join(lines),
        scans=tuple(scans),
        indexes=indexes,
    )


def _tables(connection: sqlite3.Connection, query: CheckedQuery) -> dict[str, str]:
    """The table behind each name that a plan may use, which is an alias where there is one."""
    listed = connection.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
    tables = {name.lower(): name for kind, name, _ in listed if kind == "table"}
    aliases: dict[str, str] = {}
    for kind, _, definition in listed:
        if kind == "view":
            aliases |= aliases_in_view(definition)
    aliases |= query.aliases
    return tables | {
        a: tables[name.lower()] for a, name in aliases.items() if name.lower() in tables
    }


def _scan(detail: str, tables: dict[str, str]) -> Scan | None:
    step = _STEP.fullmatch(detail)
    if step is None:
        return None
    if (table := tables.get(step["table"].lower().removeprefix("main."))) is None:
        return None  # A subquery, a CTE or a constant.
    # An automatic index is built by reading the whole table, at each run of the query.
    narrowed = step["verb"] == "SEARCH" and (step["index"] or step["key"]) and not step["automatic"]
    return Scan(
        table=table, kind="index" if narrowed else "full", index=step["index"] or step["key"]
    )
