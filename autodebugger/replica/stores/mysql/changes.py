"""Finding and undoing what was written to a copy.

Each table has a twin with its rows as they were copied, and triggers that log the keys of the rows
that are written. Foreign keys cascade without firing triggers, so those rows are found by joins.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from autodebugger.replica.stores.interface import Write
from autodebugger.replica.stores.mysql.client import (
    MysqlClient,
    Row,
    as_json,
    literal,
    literals,
    quoted,
)
from autodebugger.replica.stores.mysql.dump import RESETTING, create, set_counter
from autodebugger.replica.stores.mysql.schema import (
    MysqlForeignKey,
    MysqlTable,
    Name,
    Schema,
    read_schema,
)

_LOGS = {True: "log", False: "lasting_log"}
"""By whether the table has transactions. A rollback must not erase the log of one without."""
_KEYS_AT_ONCE = 500
_TRIGGER_PREFIX = "autodebugger_"
_MAY_CHANGE_ROWS = re.compile(r"\b(ALTER|TRUNCATE|RENAME|DROP|REPLACE)\b", re.IGNORECASE)
_NOT_TABLES = re.compile(r"^use `[^`]*`; |/\*(?!M?!).*?\*/|(`[^`]*`|[\w$]+)\.", re.DOTALL)
"""The database in use, comments, and a database's name before a table's."""
_REFERENCE = re.compile(r"\bREFERENCES\s+[^(]+", re.IGNORECASE)


@dataclass
class _Changes:
    keys: dict[MysqlTable, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Of rows that may have changed, each as a condition."""
    whole: set[MysqlTable] = field(default_factory=set)
    """Tables in which any row may have."""
    truncated: set[MysqlTable] = field(default_factory=set)
    redefined: list[Name] = field(default_factory=list)
    """What was created, altered or dropped."""

    def has_shape(self, table: MysqlTable) -> bool:
        return Name("TABLE", table.database, table.name) not in self.redefined


class Tracker:
    """`names` gives the live name of each database. `home` is one for the twins and the logs."""

    def __init__(self, client: MysqlClient, names: Mapping[str, str], home: str) -> None:
        self._client, self._names, self._home = client, names, home
        self._schema = read_schema(client, names)
        self._tables = list(self._schema.tables.values())
        self._twins = {table: quoted(home, f"t{n}") for n, table in enumerate(self._tables)}
        self._counters = self._read_counters()
        self._databases = set(client("SHOW DATABASES"))

    def install(self) -> None:
        """Once for the data, after it is loaded. Make a new `Tracker` to use it."""
        for transactional, log in _LOGS.items():
            if transactional or not all(table.transactional for table in self._tables):
                self._client(
                    f"CREATE TABLE {quoted(self._home, log)} "
                    "(t INT, k TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, may_cascade BOOL) "
                    f"ENGINE={'InnoDB' if transactional else 'MyISAM'}"
                )
        for number, (table, twin) in enumerate(self._twins.items()):
            self._client(f"CREATE TABLE {twin} LIKE {table.sql}")
            self._client(f"INSERT {twin} ({table.columns}) SELECT {table.columns} FROM {table.sql}")
            for event in ("INSERT", "UPDATE", "DELETE"):
                self._client(self._trigger(number, table, event))

    def lock_log(self) -> None:
        """Raises at once if an open transaction has written."""
        self._client(f"SELECT COUNT(*) FROM {quoted(self._home, 'log')} FOR UPDATE NOWAIT")

    def writes(self, statements: Sequence[str]) -> list[Write]:
        """`statements` are those that defined or truncated something since the last reset."""
        return list(self._writes(self._changes(statements)))

    def undo(self, statements: Sequence[str]) -> list[Write]:
        """Restore the schema and the rows. If this fails midway, it can be called again."""
        changes = self._changes(statements)
        writes = list(self._writes(changes))
        if statements:
            changes.whole |= self._restore_schema(changes.redefined)
        if changes.whole or changes.keys:
            self._client("BEGIN")
            for table in changes.whole | changes.keys.keys():
                for where in self._conditions(changes, table):
                    self._client(f"DELETE FROM {table.sql} WHERE {where}")
                for where in self._conditions(changes, table):
                    self._client(
                        f"INSERT {table.sql} ({table.columns}) "
                        f"SELECT {table.columns} FROM {self._twins[table]} WHERE {where}"
                    )
            for log in self._logs():
                self._client(f"DELETE FROM {log}")
            self._client("COMMIT")
        return writes

    def restore_counters(self) -> None:
        """A failed insert and a rollback use up values too, so all are looked at."""
        for name, value in self._read_counters().items():
            if value != self._counters.get(name, value):
                set_counter(self._client, name, self._counters[name])

    def _read_counters(self) -> dict[Name, int]:
        counters = {
            Name("TABLE", database, name): value
            for database, name, value in self._client(
                "SELECT table_schema, table_name, auto_increment FROM information_schema.tables "
                f"WHERE table_schema IN {literals(self._names)} AND auto_increment IS NOT NULL"
            )
        }
        for name in self._schema.counters:
            if name.kind == "SEQUENCE":
                counters[name] = self._client.value(f"SELECT next_not_cached_value FROM {name.sql}")
        return counters

    def _logs(self) -> list[str]:
        kinds = {True} | {table.transactional for table in self._tables}
        return [quoted(self._home, _LOGS[kind]) for kind in kinds]

    def _trigger(self, number: int, table: MysqlTable, event: str) -> str:
        linked = set(table.key)
        for key in self._schema.foreign_keys:
            linked.update(key.columns if key.table is table else ())
            linked.update(key.parent_columns if key.parent is table else ())
        changed = [
            f"NOT (CAST(OLD.{column} AS BINARY) <=> CAST(NEW.{column} AS BINARY))"
            for column in sorted(linked)
        ]
        may_cascade = " OR ".join(changed) if event == "UPDATE" and changed else "TRUE"
        sides = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}[event]
        rows = ",".join(f"({number}, {_key_text(table, side)}, {may_cascade})" for side in sides)
        name = quoted(table.database, f"{_TRIGGER_PREFIX}{number}_{event.lower()}")
        # A migration may drop a column that is named here (error 1054). The table is then rebuilt.
        return (
            f"CREATE TRIGGER {name} "
            f"AFTER {event} ON {table.sql} FOR EACH ROW BEGIN "
            f"DECLARE CONTINUE HANDLER FOR 1054 BEGIN END; IF {RESETTING} IS NULL THEN "
            f"INSERT {quoted(self._home, _LOGS[table.transactional])} VALUES {rows}; END IF; END"
        )

    def _changes(self, statements: Sequence[str]) -> _Changes:
        changes = _Changes()
        if statements:
            self._add_statements(changes, statements)
        parents: dict[MysqlTable, set[str]] = defaultdict(set)
        logs = " UNION ".join(f"SELECT DISTINCT * FROM {log}" for log in self._logs())
        for number, key, may_cascade in self._client(logs):
            changes.keys[self._tables[number]].add(key)
            if may_cascade:
                parents[self._tables[number]].add(key)
        followed: dict[MysqlTable, set[str]] = defaultdict(set)
        while parents:
            parent, keys = parents.popitem()
            followed[parent] |= keys
            for key in self._schema.foreign_keys:
                if key.parent is parent and key.cascades:
                    found = self._children(changes, key, keys)
                    if new := found - followed[key.table]:
                        changes.keys[key.table] |= new
                        parents[key.table] |= new
        return changes

    def _children(self, changes: _Changes, key: MysqlForeignKey, parents: set[str]) -> set[str]:
        """The rows that referred to these parents when they were copied, or do so now."""
        pairs = [(self._twins[key.table], self._twins[key.parent])]
        if changes.has_shape(key.table) and changes.has_shape(key.parent):
            pairs.append((key.table.sql, key.parent.sql))
        referred = ",".join(key.parent_columns)
        on = " AND ".join(
            f"c.{ours} = p.{theirs}"
            for ours, theirs in zip(key.columns, key.parent_columns, strict=True)
        )
        return {
            text
            for child, parent in pairs
            for where in _any_of(parents)
            for (text,) in self._client(
                f"SELECT {_key_text(key.table, 'c')} FROM {child} c "
                f"JOIN (SELECT {referred} FROM {parent} WHERE {where}) p ON {on}"
            )
        }

    def _add_statements(self, changes: _Changes, statements: Sequence[str]) -> None:
        before, now = self._schema.definitions, self._read_schema().definitions
        changes.redefined = [name for name in before | now if before.get(name) != now.get(name)]
        for statement in statements:
            if verb := _MAY_CHANGE_ROWS.search(statement):
                text = _REFERENCE.sub("", statement).replace("``", "`")
                tables = _NOT_TABLES.sub(" ", text)
                named = {
                    table
                    for table in self._tables
                    if _mentions(text, table.database) and _mentions(tables, table.name)
                }
                changes.whole |= named
                if verb[0].upper() == "TRUNCATE":
                    changes.truncated |= named

    def _read_schema(self) -> Schema:
        there = [name for (name,) in self._client("SHOW DATABASES") if name in self._names]
        return read_schema(self._client, there) if there else Schema()

    def _restore_schema(self, redefined: list[Name]) -> set[MysqlTable]:
        """Returns the tables that are now empty."""
        for (database,) in set(self._client("SHOW DATABASES")) - self._databases:
            self._client(f"DROP DATABASE {quoted(database)}")
        wanted = self._schema.definitions
        # Triggers fire in the order in which they were created.
        tables = {(name.database, wanted[name].table) for name in redefined if name in wanted}
        siblings = [
            name
            for name, definition in wanted.items()
            if name.kind == "TRIGGER" and (name.database, definition.table) in tables
        ]
        for name in reversed([*redefined, *siblings]):
            if self._client(f"SHOW DATABASES WHERE `Database` = {literals([name.database])}"):
                self._client(f"DROP {name.kind} IF EXISTS {name.sql}")
        now = self._read_schema().definitions if redefined else wanted
        missing = {name: definition for name, definition in wanted.items() if name not in now}
        create(self._client, missing)
        return {table for name, table in self._schema.tables.items() if name in missing}

    def _conditions(self, changes: _Changes, table: MysqlTable) -> Iterable[str]:
        return ["TRUE"] if table in changes.whole else _any_of(changes.keys[table])

    def _writes(self, changes: _Changes) -> Iterator[Write]:
        for name in changes.redefined:
            if not (name.kind == "TRIGGER" and name.name.startswith(_TRIGGER_PREFIX)):
                yield Write("MySQL", self._names[name.database], name.name, "schema")
        for table in filter(changes.has_shape, self._tables):
            if table in changes.whole or table in changes.keys:
                before: Counter[Row] = Counter()
                if table in changes.truncated:
                    yield Write("MySQL", self._names[table.database], table.name, "truncate")
                else:
                    before = self._rows(changes, table, self._twins[table])
                after = self._rows(changes, table, table.sql)
                yield from self._row_writes(table, before - after, after - before)

    def _rows(self, changes: _Changes, table: MysqlTable, source: str) -> Counter[Row]:
        rows: Counter[Row] = Counter()
        for where in self._conditions(changes, table):
            # Keys that differ only in case may be one row's, and fall in two batches.
            rows |= Counter(self._client(f"SELECT {table.values} FROM {source} WHERE {where}"))
        return rows

    def _row_writes(
        self, table: MysqlTable, gone: Counter[Row], new: Counter[Row]
    ) -> Iterator[Write]:
        names = {column: column[1:-1].replace("``", "`") for column in table.types}
        key = [names[column] for column in table.key]
        sides: dict[object, list[Any]] = defaultdict(lambda: [None, None])
        for side, rows in enumerate((gone, new)):
            for row in rows.elements():
                values = dict(zip(names.values(), map(as_json, row), strict=True))
                sides[tuple(values[name] for name in key) or object()][side] = values
        for before, after in sides.values():
            action: Literal["insert", "update", "delete"]
            action = "insert" if before is None else "delete" if after is None else "update"
            found = {name: (before or after)[name] for name in key}
            database = self._names[table.database]
            yield Write("MySQL", database, table.name, action, found, before, after)


def _literal_of(column: str, kind: str) -> str:
    """An expression for a column's value as SQL that means the same in any session."""
    if "binary" in kind or "blob" in kind:
        return f"CONCAT('X''', HEX({column}), '''')"
    if kind == "timestamp":
        return f"CONCAT('FROM_UNIXTIME(', UNIX_TIMESTAMP({column}), ')')"
    text = f"CAST({column} AS CHAR CHARACTER SET utf8mb4)"
    return text if kind.endswith("int") or kind == "decimal" else f"QUOTE({text})"


def _key_text(table: MysqlTable, row: str) -> str:
    """An expression for the condition that selects a row. Without a key, it selects them all."""
    # Column by column, since MariaDB's DELETE uses no index for `(a, b) = (1, 2)`.
    parts = [
        f"CONCAT({literal(column + '=')}, {_literal_of(f'{row}.{column}', table.types[column])})"
        for column in table.key
    ]
    return f"CONCAT_WS(' AND ', {', '.join(parts)})" if parts else "'TRUE'"


def _any_of(keys: set[str]) -> Iterator[str]:
    ordered = sorted(keys)
    for at in range(0, len(ordered), _KEYS_AT_ONCE):
        yield " OR ".join(ordered[at : at + _KEYS_AT_ONCE])


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", text, re.IGNORECASE))
