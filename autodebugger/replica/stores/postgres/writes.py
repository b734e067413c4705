"""From the rows that came and went to a list of inserts, updates and deletes."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from autodebugger.replica.stores.interface import Write
from autodebugger.replica.stores.postgres.client import Connection, run

_FIELD = re.compile(r'[(,](?:"((?:[^"]|"")*)"|([^,)]*))')
_AS_JSON = ("int2", "int4", "int8", "json", "jsonb")


@dataclass(frozen=True)
class RowLayout:
    label: str
    """A partition has its table's."""
    columns: list[str]
    types: list[str]
    key: list[str]

    def row(self, line: str) -> dict[str, Any]:
        """From a record's text. Values but for whole numbers, booleans and JSON stay text."""
        texts = (
            found[2] or None if found[1] is None else re.sub(r'(["\\])\1', r"\1", found[1])
            for found in _FIELD.finditer(line)
        )
        fields = zip(self.columns, self.types, texts, strict=False)
        return {column: _value(kind, text) for column, kind, text in fields}


def layouts(connection: Connection) -> dict[int, RowLayout]:
    text = """
    SELECT c.oid, CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || root.relname,
        array_agg(attname::text ORDER BY attnum), array_agg(typname::text ORDER BY attnum),
        array_remove(array_agg(CASE WHEN attnum = ANY(conkey) THEN attname::text END), NULL)
    FROM pg_class c JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid), c.oid)
    JOIN pg_namespace n ON n.oid = root.relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_constraint ON conrelid = c.oid AND contype = 'p'
    WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') GROUP BY 1, 2"""
    return {oid: RowLayout(*rest) for oid, *rest in run(connection, text)}


def listed(database: str, changes: Iterable[tuple[RowLayout, str, int]]) -> list[Write]:
    """Each change is a row's text, with how many more of it there are now, or fewer."""
    rows: dict[Sequence[object], list[Any]] = {}
    for layout, line, times in changes:
        row = layout.row(line)
        key = {column: row.get(column) for column in layout.key}
        for number in range(abs(times)):
            known_by = [(len(str(v)), str(v)) for v in key.values()] or [(number, line)]
            pair = rows.setdefault((layout.label, *known_by), [key, None, None])
            pair[2 if times > 0 else 1] = row
    return [
        Write(
            "PostgreSQL",
            database,
            str(label),
            "insert" if before is None else "delete" if after is None else "update",
            key,
            before,
            after,
        )
        for (label, *_), (key, before, after) in sorted(rows.items())
    ]


def _value(kind: str, text: str | None) -> Any:
    if text is not None and kind in _AS_JSON:
        try:
            return json.loads(text)
        except ValueError:  # The trial changed the table's columns too.
            return text
    return text == "t" if kind == "bool" and text else text
