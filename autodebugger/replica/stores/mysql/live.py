"""The live server, read in one snapshot. No lock outlasts the statement that took it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pymysql
from sqlglot import exp

from autodebugger.replica.stores import subset
from autodebugger.replica.stores.interface import RecordedQuery
from autodebugger.replica.stores.mysql.client import (
    MysqlClient,
    Row,
    code,
    literal,
    literals,
    quoted,
)
from autodebugger.replica.stores.mysql.private import ServerSettings
from autodebugger.replica.stores.mysql.schema import MysqlTable, Name, Schema
from autodebugger.support import deadline

_PAGE_ROWS = 2000
_SELECTION_SECONDS = 10
_PAGEABLE = ("int", "char", "binary", "uuid", "date", "datetime")
_VARIABLES = (
    *("character_set_server", "collation_server", "default_storage_engine", "sql_mode"),
    *("time_zone", "tx_isolation", "transaction_isolation", "lc_time_names", "autocommit"),
    *("auto_increment_increment", "auto_increment_offset", "div_precision_increment"),
    *("explicit_defaults_for_timestamp", "group_concat_max_len", "default_week_format"),
    *("innodb_strict_mode", "max_allowed_packet", "max_sp_recursion_depth", "old_mode"),
)


def read_settings(client: MysqlClient) -> ServerSettings:
    found: dict[str, str] = dict(
        client(f"SHOW GLOBAL VARIABLES WHERE variable_name IN {literals(_VARIABLES)}")
    )
    if "transaction_isolation" in found:
        found.pop("tx_isolation", None)
    offset, lower_case, converted = client(
        "SELECT TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW()), @@lower_case_table_names, "
        "CONVERT_TZ('2020-01-01', 'UTC', 'Europe/Paris')"
    )[0]
    if found["time_zone"] == "SYSTEM" and offset * 60 != time.localtime().tm_gmtoff:
        hours, minutes = divmod(abs(offset), 60)
        found["time_zone"] = f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
    # Setting a character set changes the collation, so the order counts.
    variables = {name: found[name] for name in _VARIABLES if name in found}
    return ServerSettings(client.mariadb, variables, lower_case, converted is not None)


class ConsistentRead:
    """The rows as they are now, but for tables without transactions, which have no past."""

    def __init__(self, client: MysqlClient) -> None:
        self.client = client
        client.use_exact_values()
        client("SET lock_wait_timeout = 5")
        client("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        client("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        client("SAVEPOINT unlocked")

    def select(self, sql: str) -> list[Row]:
        deadline.check()
        try:
            return self.client(sql)
        finally:
            # Else an ALTER TABLE would wait for us, and every request for the table behind it.
            self.unlock()

    def unlock(self) -> None:
        if self.client.connection.open:
            self.client("ROLLBACK TO SAVEPOINT unlocked")

    def all_rows(self, table: MysqlTable) -> Iterator[Row]:
        select = f"SELECT {table.values} FROM {table.sql}"
        if not table.key or not all(table.types[c].endswith(_PAGEABLE) for c in table.key):
            yield from self.select(select)
            return
        places = [list(table.types).index(column) for column in table.key]
        order = f"ORDER BY {','.join(table.key)} LIMIT {_PAGE_ROWS}"
        after = "TRUE"
        while True:
            yield from (rows := self.select(f"{select} WHERE {after} {order}"))
            if len(rows) < _PAGE_ROWS:
                return
            # Spelled out, because MariaDB uses no index for `(a, b) > (1, 2)`.
            after = "FALSE"
            for column, place in reversed(list(zip(table.key, places, strict=True))):
                last = literal(rows[-1][place])
                after = f"({column} > {last} OR {column} = {last} AND {after})"


class Selection:
    """The rows of the `large` tables that some statements need. It is a `subset.Source`."""

    dialect = "mysql"
    quote = (
        "IF({0} IS NOT NULL AND CHARSET({0}) = 'binary', "
        "CONCAT('_binary X''', HEX(CAST({0} AS BINARY)), ''''), "
        "QUOTE(CAST({0} AS CHAR CHARACTER SET utf8mb4)))"
    )

    def __init__(self, snapshot: ConsistentRead, schema: Schema, large: set[MysqlTable]) -> None:
        self._snapshot, self._schema = snapshot, schema
        self._tables = {
            table: subset.Table(
                table.sql,
                table.key or table.required or tuple(table.types),
                table in large,
                self._unique(table),
            )
            for table in schema.tables.values()
        }
        links = [
            subset.ForeignKey(self._tables[table], ours, self._tables[parent], theirs)
            for table, ours, parent, theirs, _ in schema.foreign_keys
        ]
        functions = {name.name.lower() for name in schema.definitions if name.kind == "FUNCTION"}
        self.subset = subset.Subset(self, links, functions)

    def choose(self, queries: Sequence[RecordedQuery], zone: str) -> None:
        """`zone` is the time zone of the service's sessions."""
        client = self._snapshot.client
        client.limit_statements(_SELECTION_SECONDS)
        client(f"SET time_zone = {literal(zone)}")
        statements: dict[str, None] = {}
        with client.connection.cursor() as cursor:
            for query in queries:
                with suppress(TypeError, ValueError, KeyError, pymysql.Error):
                    statements[cursor.mogrify(query.text, query.parameters)] = None
        # A statement does not say in which database it ran.
        for name in self._schema.definitions:
            if name.kind == "DATABASE":
                self._database = name.database
                client(f"USE {quoted(name.database)}")
                for statement in statements:
                    self.subset.select(statement)
        self.subset.follow()

    def chosen(self, table: MysqlTable) -> list[Row]:
        return [
            row
            for where in self.subset.conditions(self._tables[table])
            for row in self._snapshot.select(
                f"SELECT {table.values} FROM {table.sql} WHERE {where}"
            )
        ]

    def table(self, name: exp.Table) -> subset.Table | str | None:
        place = (name.db or self._database, name.name)
        if view := self._schema.definitions.get(Name("VIEW", *place)):
            return view.sql.partition(" AS ")[2]
        table = self._schema.tables.get(Name("TABLE", *place))
        return self._tables[table] if table else None

    def rows(self, sql: str) -> list[subset.Key] | None:
        try:
            return self._snapshot.select(sql)
        except pymysql.Error as error:
            if 2000 <= code(error) < 3000:  # The connection is lost.
                raise
            return None

    def _unique(self, table: MysqlTable) -> tuple[tuple[str, ...], ...]:
        indexes: dict[str, tuple[str, ...]] = {}
        for _, repeats, index, _, column, *_ in self._snapshot.select(
            f"SHOW INDEX FROM {table.sql}"
        ):
            if not int(repeats) and column:
                indexes[index] = (*indexes.get(index, ()), quoted(column))
        return tuple(indexes.values())
