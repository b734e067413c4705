"""Undoing a trial's writes to a private database, by the log that undo.sql keeps there."""

from pathlib import Path
from typing import Any

import psycopg

from autodebugger.replica.stores.interface import Write
from autodebugger.replica.stores.postgres import client, writes
from autodebugger.replica.stores.postgres.client import Connection, run

ORDERED_ROWS = 200
"""In a table up to this size, a reset also restores the order of the rows."""
_VACUUM_EVERY = 200
_SEQUENCES = """SELECT setval(relation, value, called) FROM autodebugger.sequences
    WHERE NOT called OR pg_sequence_last_value(relation) IS DISTINCT FROM value"""
_STATE = """SELECT relation, event, CASE event WHEN 'schema' THEN new_row END,
    bool_or(file <> pg_relation_filenode(relation))
    FROM autodebugger.log GROUP BY 1, 2, 3 ORDER BY 1, 3"""
_UNSTOPPABLE = """SELECT tgrelid FROM pg_trigger WHERE tgenabled IN ('A', 'R')
    UNION SELECT ev_class FROM pg_rewrite WHERE ev_enabled IN ('A', 'R')"""


def install(connection: Connection) -> None:
    portable = " ".join(f"SET {name} = '{value}'" for name, value in client.PORTABLE.items())
    script = Path(__file__).with_suffix(".sql").read_text()
    run(connection, script.format(portable=portable, small_rows=ORDERED_ROWS))


class UndoLog:
    def __init__(self, connection: Connection, database: str) -> None:
        self.connection = connection
        self._database = database
        self._undone = 0
        limits = {"lock_timeout": "5s", "statement_timeout": "0", "synchronous_commit": "off"}
        client.configure(connection, client.PORTABLE | limits, local=False)
        self._can_undo = connection.info.parameter_status("is_superuser") == "on"
        if self._can_undo:  # Then no trigger fires, so neither ours nor a foreign key's.
            run(connection, "SET session_replication_role = replica")
        self._layouts = writes.layouts(connection)
        self._unstoppable = {oid for (oid,) in run(connection, _UNSTOPPABLE)}

    def writes(self) -> list[Write]:
        return self._listed(run(self.connection, _STATE))

    def undo(self) -> tuple[list[Write], bool]:
        """What was written, and whether the log was enough to undo it."""
        if not (state := run(self.connection, f"{_SEQUENCES}; {_STATE}")):
            return [], True
        written = self._listed(state)
        beyond = any(
            event == "schema" or moved or oid in self._unstoppable for oid, event, _, moved in state
        )
        return written, self._can_undo and not beyond and self._put_back()

    def _listed(self, state: list[tuple[Any, ...]]) -> list[Write]:
        database, layouts = self._database, self._layouts
        emptied = {oid for oid, event, *_ in state if event == "truncate" and oid in layouts}
        labels = sorted({layouts[oid].label for oid in emptied})
        changes = run(self.connection, "SELECT * FROM autodebugger.changes()") if state else []
        rows = (
            (layouts[oid], line, times)
            for oid, line, times in changes
            if oid in layouts and (times > 0 or oid not in emptied)
        )
        return [
            *(Write("PostgreSQL", database, each[2], "schema") for each in state if each[2]),
            *(Write("PostgreSQL", database, each, "truncate") for each in labels),
            *writes.listed(database, rows),
        ]

    def _put_back(self) -> bool:
        try:
            for (table,) in run(self.connection, "SELECT autodebugger.undo()::text"):
                run(self.connection, f"VACUUM {table}")
                run(self.connection, "SELECT autodebugger.refill(%s::regclass)", table)
            self._undone += 1
            if self._undone % _VACUUM_EVERY == 0:
                run(self.connection, "VACUUM autodebugger.log")
        except psycopg.Error:  # Such as an old row that a NOT VALID constraint refuses.
            return False
        return True
