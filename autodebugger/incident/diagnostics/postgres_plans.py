"""Plans from PostgreSQL, in a read-only transaction that is rolled back."""

import math
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg import sql

from autodebugger.incident.diagnostics.databases import Database, QueryPlan, Scan, Value
from autodebugger.incident.diagnostics.query_guard import CheckedQuery
from autodebugger.support.errors import InputError, RefusedError, UnreachableError

# A function that is not volatile cannot write. These are volatile, and known only to read.
_HARMLESS = frozenset(
    {"random", "clock_timestamp", "timeofday", "gen_random_uuid", "system", "bernoulli"}
    | {f"pg_{what}_size" for what in ("relation", "total_relation", "table", "indexes", "database")}
)
_VOLATILE = """
    SELECT lower(proname) FROM pg_catalog.pg_proc
    WHERE provolatile = 'v' AND lower(proname) = ANY($1)
"""
_INDEXES = """
    SELECT pg_catalog.pg_get_indexdef(indexrelid)
        || CASE WHEN indisvalid THEN '' ELSE ' INVALID' END
    FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON pg_class.oid = indrelid
    JOIN pg_catalog.pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = $1 AND relname = $2 ORDER BY 1
"""


def explain(
    database: Database, query: CheckedQuery, values: Sequence[Value] | None, timeout: float
) -> QueryPlan:
    try:
        connection = psycopg.connect(
            database.address,
            connect_timeout=math.ceil(timeout),
            tcp_user_timeout=math.ceil(timeout * 2000),
            fallback_application_name="autodebugger",
            client_encoding="utf8",
            cursor_factory=psycopg.RawCursor,
            prepare_threshold=None,
        )
    except psycopg.ProgrammingError:
        # Its message would quote the URL, with the password.
        raise InputError(f"The URL of the database {database.name} cannot be read.") from None
    except psycopg.Error as error:
        raise _down(database, error) from error
    with closing(connection):
        connection.read_only = True
        try:
            return _plan(connection, database, query, values, timeout)
        except psycopg.errors.QueryCanceled as error:
            raise UnreachableError(
                f"The database {database.name} gave no plan within {timeout:g} s.",
                "Another transaction may hold a lock on one of the tables.",
            ) from error
        except psycopg.errors.ReadOnlySqlTransaction as error:
            raise RefusedError(f"The query would write: {error.diag.message_primary}.") from error
        except psycopg.Error as error:
            if connection.broken:
                raise _down(database, error) from error
            hint = error.diag.message_hint or ""
            if isinstance(error, psycopg.errors.IndeterminateDatatype):
                hint = "Cast it, as in $1::text."
            fault = error.diag.message_primary or error
            raise InputError(
                f"The database {database.name} cannot plan the query: {fault}.", hint
            ) from error


def _plan(
    connection: "psycopg.Connection[Any]",
    database: Database,
    query: CheckedQuery,
    values: Sequence[Value] | None,
    timeout: float,
) -> QueryPlan:
    def ask(statement: str, *parameters: Any) -> list[Any]:
        # Binary results need the extended protocol, in which the server takes one statement only.
        cursor = connection.execute(statement.encode(), parameters or None, binary=True)
        return [row[0] for row in cursor.fetchall()] if cursor.description else []

    ask(f"SET LOCAL statement_timeout = {math.ceil(timeout * 1000)}")
    ask("SET LOCAL standard_conforming_strings = on")  # As the guard has read them.
    if unsafe := sorted(set(ask(_VOLATILE, list(query.functions))) - _HARMLESS):
        raise RefusedError(
            f"The query calls {', '.join(unsafe)}, which is volatile and so may write.",
            "Put a constant in its place.",
        )
    target, name = query.text, f"autodebugger_{secrets.token_hex(4)}"
    try:
        if query.parameters:
            ask(f"SET LOCAL plan_cache_mode = force_{'custom' if values else 'generic'}_plan")
            ask(f"PREPARE {name} AS {query.text}")
            given = values or [None] * len(query.parameters)
            target = f"EXECUTE {name}({', '.join(sql.quote(v, connection) for v in given)})"
        as_json = f"EXPLAIN (FORMAT JSON, VERBOSE) {target}"
        root = ask(as_json)[0][0]["Plan"]
        if query.parameters and not values and any(map(_lost_every_partition, _nodes(root))):
            # The NULL that stands for an unknown value matches no partition.
            ask("SET LOCAL enable_partition_pruning = off")
            ask("DISCARD PLANS")
            root = ask(as_json)[0][0]["Plan"]
        text = "\n".join(ask(f"EXPLAIN (FORMAT TEXT) {target}"))
        reads = [node for node in _nodes(root) if "Relation Name" in node]
        indexes: dict[str, tuple[str, ...]] = {}
        for schema, table in dict.fromkeys((n.get("Schema"), n["Relation Name"]) for n in reads):
            indexes[table] = (*indexes.get(table, ()), *ask(_INDEXES, schema, table))
    finally:
        with suppress(psycopg.Error):
            connection.rollback()
            if target != query.text:  # Behind a pooler, the session outlives our connection.
                ask(f"DEALLOCATE {name}")
    return QueryPlan(
        database=database.name,
        engine="postgresql",
        text=text,
        scans=tuple(map(_scan, reads)),
        cost=root["Total Cost"],
        indexes=indexes,
    )


def _nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node.get("Plans", ()):
        yield from _nodes(child)


def _children(node: dict[str, Any], relationship: str) -> list[dict[str, Any]]:
    return [n for n in node.get("Plans", ()) if n["Parent Relationship"] == relationship]


def _lost_every_partition(node: dict[str, Any]) -> bool:
    return bool(node.get("Subplans Removed")) and not _children(node, "Member")


def _scan(node: dict[str, Any]) -> Scan:
    index = node.get("Index Name")
    if node["Node Type"] == "Bitmap Heap Scan":
        bitmap = _children(node, "Outer")[0]  # The plans of its subqueries are children too.
        while "Index Name" not in bitmap:
            bitmap = _children(bitmap, "Member")[0]
        index = bitmap["Index Name"]
    narrowed = {"Index Cond", "Recheck Cond", "TID Cond"} & node.keys()
    return Scan(
        table=node["Relation Name"],
        kind="index" if narrowed or (index and "Filter" not in node) else "full",
        index=index,
        rows=node["Plan Rows"],
    )


def _down(database: Database, error: psycopg.Error) -> UnreachableError:
    fault = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
    return UnreachableError(
        f"Cannot reach the database {database.name}: {fault}.", "Check its URL in `databases`."
    )
