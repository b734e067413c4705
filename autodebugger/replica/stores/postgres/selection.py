"""The rows that depend on the recorded statements: of large tables, and behind row security."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache

import psycopg
import sqlglot
from psycopg.types.json import Jsonb
from sqlglot import exp

from autodebugger.replica.stores.interface import LeftOut, RecordedQuery
from autodebugger.replica.stores.postgres import catalog, client
from autodebugger.replica.stores.postgres.catalog import Relation
from autodebugger.replica.stores.postgres.client import name, run
from autodebugger.replica.stores.postgres.dump import PinnedState, PostgresDump, large_among
from autodebugger.replica.stores.subset import ForeignKey, Key, Subset, Table

SELECT_SECONDS = 5
_SET = re.compile(
    r"\s*SET\s+(?:LOCAL\s+|SESSION\s+)?(\"?\w+\.[\w.]+\"?|search_path|role)(?:\s*=|\s+TO\b|\s)([^;]+)",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"'(?:[^']|'')*'|\"[^\"]*\"|\$(\d+)")


def complete(snapshot: PinnedState, dump: PostgresDump, queries: Sequence[RecordedQuery]) -> None:
    large = large_among(dump.relations)
    with snapshot.failing():
        source = _Source(snapshot, large)
        text = "SELECT DISTINCT lower(proname) FROM pg_proc WHERE provolatile = 'v'"
        volatile = {each for (each,) in run(snapshot.connection, text)}
        subset = Subset(source, source.foreign_keys(), volatile)
        contexts, seen = [source.context], set()
        for query in queries:
            statement = _inlined(snapshot, query)
            if changed := _settings(statement):
                source.context = source.context | changed
                contexts += [] if source.context in contexts else [source.context]
            elif large and (statement, str(source.context)) not in seen:
                seen.add((statement, str(source.context)))
                subset.select(statement)
        subset.follow()
        for relation in dump.relations:
            if relation in large:
                conditions = subset.conditions(source.tables[relation.oid])
            elif relation.filtered:
                conditions = ["TRUE"]
            else:
                continue
            copied = sum(source.copy(dump, relation, each, contexts) for each in conditions)
            if relation in large or copied < relation.rows:
                total = max(copied, relation.rows)
                dump.left_out.append(LeftOut(dump.store.database, relation.label, copied, total))
        run(snapshot.connection, "SELECT")  # A selection that fails hides a lost connection.
        dump.notes += subset.gaps


class _Source:
    dialect = "postgres"
    quote = "quote_nullable({})"

    def __init__(self, snapshot: PinnedState, large: Sequence[Relation]) -> None:
        self._snapshot = snapshot
        self._connection = snapshot.connection
        self.context = {"search_path": '"$user", public'} | {
            setting: value
            for setting, value in snapshot.settings.items()
            if setting in ("search_path", "TimeZone")
        }
        """The settings that the service's session had at the statement in hand."""
        self.tables = {each.oid: self._table(each, each in large) for each in snapshot.relations}
        self._named = lru_cache(maxsize=None)(self._look_up)

    def _table(self, relation: Relation, large: bool) -> Table:
        # Within one snapshot a row's place is a key, but each partition has the same places.
        key = tuple(map(name, relation.key)) if relation.kind == "p" else ()
        unique = catalog.unique_columns(self._connection, relation.oid) if large else []
        columns = tuple(tuple(map(name, each)) for each in unique)
        return Table(relation.only, key or ("ctid",), large, columns)

    def foreign_keys(self) -> Iterator[ForeignKey]:
        for child, columns, parent, theirs in catalog.foreign_keys(self._connection):
            if child in self.tables and parent in self.tables:
                own, other = tuple(map(name, columns)), tuple(map(name, theirs))
                yield ForeignKey(self.tables[child], own, self.tables[parent], other)

    def table(self, name: exp.Table) -> Table | str | None:
        spelled = ".".join(part.sql(self.dialect) for part in name.parts[-2:])
        return self._named(spelled, self.context["search_path"])

    def _look_up(self, spelled: str, _search_path: str) -> Table | str | None:
        text = """SELECT coalesce(pg_partition_root(oid)::oid, oid),
            CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END
            FROM pg_class WHERE oid = to_regclass(%s) AND oid >= 16384"""
        with suppress(psycopg.Error), self._as_service(self.context):
            for oid, view in run(self._connection, text, spelled):
                return str(view) if view else self.tables.get(oid)
        return None

    def rows(self, sql: str) -> list[Key] | None:
        limit = {"statement_timeout": f"{SELECT_SECONDS}s"}
        with suppress(psycopg.Error), self._as_service(self.context | limit):
            # In binary the server takes one statement only, so none can end our transaction.
            return self._connection.execute(sql.encode(), binary=True).fetchall()
        return None

    def copy(
        self,
        dump: PostgresDump,
        relation: Relation,
        condition: str,
        contexts: Sequence[dict[str, str]],
    ) -> int:
        """Behind row security, the rows that any of the request's settings lets it see."""
        if not relation.filtered:
            with self._snapshot.step():
                return self._snapshot.copy(dump, relation, f"WHERE {condition} ORDER BY ctid")
        place, copied = "tableoid::text || ctid::text", set[str]()
        for context in contexts:
            # A policy may raise where its setting is missing.
            with suppress(psycopg.ProgrammingError, psycopg.DataError), self._as_service(context):
                text = f"SELECT {place} FROM {relation.only} WHERE {condition}"
                new = {each for (each,) in run(self._connection, text)} - copied
                where = f"WHERE {condition} AND {place} = ANY({client.literal(list(new))})"
                self._snapshot.copy(dump, relation, where)
                copied |= new
        return len(copied)

    @contextmanager
    def _as_service(self, context: dict[str, str]) -> Iterator[None]:
        with self._snapshot.step():
            client.configure(self._connection, context, local=True)
            yield


def _inlined(snapshot: PinnedState, query: RecordedQuery) -> str:
    """With literals in the place of psycopg's `%s` and `%(name)s`, or asyncpg's `$1`."""
    text, given = query.text, query.parameters
    cursor = psycopg.ClientCursor(snapshot.connection)
    with suppress(psycopg.Error, TypeError, ValueError, IndexError):
        if isinstance(given, Mapping):
            return cursor.mogrify(text, {key: _adapted(value) for key, value in given.items()})
        if given is not None and not any(_PLACEHOLDER.findall(text)):
            return cursor.mogrify(text, [_adapted(each) for each in given])
        values = [cursor.mogrify("%s", [_adapted(each)]) for each in given or ()]
        return _PLACEHOLDER.sub(lambda at: values[int(at[1]) - 1] if at[1] else at[0], text)
    return text


def _adapted(value: object) -> object:
    if isinstance(value, tuple):  # As psycopg2 writes it, for IN.
        return psycopg.sql.SQL("({})").format(psycopg.sql.SQL(", ").join(value))
    return Jsonb(value) if isinstance(value, dict) else value


def _settings(statement: str) -> dict[str, str]:
    """Those that it changes and that decide which rows a session sees."""
    if found := _SET.match(statement):
        setting, value = found[1].strip('"').lower(), found[2].strip()
        if setting == "search_path":
            return {setting: value.replace("'", '"')}
        return {setting: re.sub(r"^(['\"])(.*)\1$", r"\2", value).replace("''", "'")}
    changed = {}
    if "set_config" in statement.lower():
        with suppress(sqlglot.errors.SqlglotError):
            for call in sqlglot.parse_one(statement, "postgres").find_all(exp.Anonymous):
                texts = [each.find(exp.Literal) for each in call.expressions[:2]]
                if call.name.lower() == "set_config" and len(texts) == 2 and texts[0] and texts[1]:
                    changed[texts[0].name] = texts[1].name
    return {k: v for k, v in changed.items() if "." in k or k in ("search_path", "role")}
