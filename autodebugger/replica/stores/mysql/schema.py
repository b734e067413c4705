"""What some databases hold besides their rows, as a server describes it."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import pymysql

from autodebugger.replica.stores.mysql.client import DENIED, MysqlClient, code, literals, quoted

KINDS = ("DATABASE", "SEQUENCE", "TABLE", "FUNCTION", "PROCEDURE", "VIEW", "TRIGGER")
"""In the order in which they can be created."""
_INDIRECT_ENGINES = ("FEDERATED", "CONNECT", "SPIDER", "SPHINX", "S3", "MRG_MYISAM")
_EXACT = {
    "float": "{}+0e0",
    "timestamp": "CAST('1970-01-01' AS DATETIME) + INTERVAL UNIX_TIMESTAMP({}) SECOND",
}
"""The server prints a FLOAT with too few digits, and a TIMESTAMP in the session's time zone."""
_INEXACT = ("float", "double", "bit")
"""These do not compare equal to their own text."""
_COUNTER = re.compile(r"(?m)(^\) ENGINE=\w+) AUTO_INCREMENT=(\d+)")
_DIRECTORY = re.compile(r"(/\*!\d+)? (DATA|INDEX) DIRECTORY ?= ?'[^']*'(?(1) \*/)")


class Name(NamedTuple):
    kind: str
    database: str
    name: str

    @property
    def sql(self) -> str:
        return quoted(self.database) if self.kind == "DATABASE" else quoted(*self[1:])


class SchemaObject(NamedTuple):
    sql: str
    sql_mode: str | None = None
    table: str = ""
    """Of a trigger."""


@dataclass(eq=False)
class MysqlTable:
    database: str
    name: str
    transactional: bool
    rows: int
    bytes: int
    types: dict[str, str] = field(default_factory=dict)
    """Of the columns that can be written, by their quoted names."""
    key: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The columns that are never NULL, and can be searched for."""

    @property
    def sql(self) -> str:
        return quoted(self.database, self.name)

    @property
    def columns(self) -> str:
        return ",".join(self.types)

    @property
    def values(self) -> str:
        """A select list."""
        return ",".join(_EXACT.get(kind, "{}").format(c) for c, kind in self.types.items())


class MysqlForeignKey(NamedTuple):
    table: MysqlTable
    columns: tuple[str, ...]
    parent: MysqlTable
    parent_columns: tuple[str, ...]
    cascades: bool
    """Whether a change to the parent changes this table, which fires no trigger."""


@dataclass
class Schema:
    definitions: dict[Name, SchemaObject] = field(default_factory=dict)
    tables: dict[Name, MysqlTable] = field(default_factory=dict)
    foreign_keys: list[MysqlForeignKey] = field(default_factory=list)
    counters: dict[Name, int] = field(default_factory=dict)
    """The next value of each auto-increment and sequence."""
    unread: list[Name] = field(default_factory=list)
    """What the user may not see, and tables whose rows are kept elsewhere."""


def read_tables(client: MysqlClient, databases: Collection[str]) -> Schema:
    """The tables' names and sizes alone."""
    schema = Schema()
    for database, name, kind, engine, rows, size in client(
        "SELECT table_schema, table_name, table_type, UPPER(engine), table_rows, data_length "
        f"FROM information_schema.tables WHERE table_schema IN {literals(databases)} ORDER BY 1, 2"
    ):
        named = Name(kind if kind in ("VIEW", "SEQUENCE") else "TABLE", database, name)
        if engine in _INDIRECT_ENGINES:
            schema.unread.append(named)
        elif kind != "TEMPORARY":
            schema.definitions[named] = SchemaObject("")
            if named.kind == "TABLE":
                table = MysqlTable(database, name, engine == "INNODB", rows or 0, size or 0)
                schema.tables[named] = table
    return schema


def read_schema(client: MysqlClient, databases: Collection[str]) -> Schema:
    schema = read_tables(client, databases)
    among = literals(databases)
    names = {Name("DATABASE", each, each): "" for each in databases}
    names |= dict.fromkeys(schema.definitions, "")
    for *name, table in client(
        "SELECT routine_type, routine_schema, routine_name, '' FROM information_schema.routines "
        f"WHERE routine_schema IN {among}"
    ) + client(
        "SELECT 'TRIGGER', trigger_schema, trigger_name, event_object_table "
        f"FROM information_schema.triggers WHERE trigger_schema IN {among} ORDER BY action_order"
    ):
        names[Name(*name)] = table
    schema.definitions.clear()
    used = None
    for named, table in names.items():
        # With its own database in use, a definition does not name it.
        if named.database != used:
            client(f"USE {quoted(used := named.database)}")
        _read_definition(client, schema, named, table)
    _read_columns(client, schema, among)
    return schema


def _read_definition(client: MysqlClient, schema: Schema, name: Name, table: str) -> None:
    try:
        row = client(f"SHOW CREATE {name.kind} {name.sql}")[0] if name.kind in KINDS else None
    except pymysql.Error as error:
        # A missing view or routine fails loudly when it is used. A missing trigger would not.
        if name.kind in ("TABLE", "TRIGGER") or code(error) not in (*DENIED, 1305, 1356):
            raise
        row = None
    has_mode = name.kind in ("FUNCTION", "PROCEDURE", "TRIGGER")
    if not row or not (sql := row[2 if has_mode else 1]):
        schema.unread.append(name)
        return
    if name.kind == "TABLE":
        if counter := _COUNTER.search(sql):
            schema.counters[name] = int(counter[2])
        head, engine, options = _COUNTER.sub(r"\1", sql).rpartition("\n) ENGINE=")
        # A copy's server is restarted, which would empty the table.
        options = re.sub(r"^MEMORY\b", "MyISAM", options)
        sql = head + engine + _DIRECTORY.sub("", options)
    elif name.kind == "SEQUENCE":
        schema.counters[name] = client.value(f"SELECT next_not_cached_value FROM {name.sql}")
    schema.definitions[name] = SchemaObject(sql, row[1] if has_mode else None, table)


def _read_columns(client: MysqlClient, schema: Schema, among: str) -> None:
    for database, name, column, kind, nullable in client(
        "SELECT table_schema, table_name, column_name, CAST(data_type AS CHAR), is_nullable "
        f"FROM information_schema.columns WHERE table_schema IN {among} "
        "AND COALESCE(generation_expression, '') = '' ORDER BY ordinal_position"
    ):
        if table := schema.tables.get(Name("TABLE", database, name)):
            table.types[quoted(column)] = kind
            if nullable == "NO" and kind not in _INEXACT:
                table.required += (quoted(column),)
    inert = client(
        "SELECT constraint_schema, constraint_name FROM information_schema.referential_constraints "
        f"WHERE constraint_schema IN {among} AND delete_rule IN ('RESTRICT', 'NO ACTION') "
        "AND update_rule IN ('RESTRICT', 'NO ACTION')"
    )
    pairs = defaultdict(list)
    for database, name, constraint, column, *parent, parent_column in client(
        "SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, "
        "referenced_table_name, referenced_column_name FROM information_schema.key_column_usage "
        f"WHERE table_schema IN {among} ORDER BY ordinal_position"
    ):
        table = schema.tables.get(Name("TABLE", database, name))
        if table and constraint == "PRIMARY":
            table.key += (quoted(column),)
        elif table and (other := schema.tables.get(Name("TABLE", *parent))):
            pairs[table, other, constraint].append((quoted(column), quoted(parent_column)))
    for (table, other, constraint), columns in pairs.items():
        ours, theirs = zip(*columns, strict=True)
        cascades = (table.database, constraint) not in inert
        schema.foreign_keys.append(MysqlForeignKey(table, ours, other, theirs, cascades))
    for table in schema.tables.values():
        if not set(table.key) <= set(table.required):
            table.key = ()
