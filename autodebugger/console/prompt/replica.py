"""The console's commands that look into a replica."""

import json
from typing import Any

from rich.table import Table
from rich.text import Text

from autodebugger.console.prompt.base import PromptContext
from autodebugger.console.styles import VALUE, indented
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted, one_line, plain

NARROWEST_COLUMN = 7


def print_value(
    context: PromptContext, file: str | None, line: str | None, hit: str | None, code: str
) -> None:
    """Run Python on a replica, just before a line of the failing request; by default, the cause."""
    if file is None or line is None:
        best = context.found.cause or next(iter(context.found.suspects), None)
        if best is None:
            raise InputError("There is no suspect to stop at.", "Write `print FILE:LINE CODE`.")
        file, line = best.file, str(best.line)
    seen = context.call("evaluate", file=file, line=int(line), code=code, hit=hit and int(hit))
    times = f", hit {seen['hit']:,} of {seen['hits']:,}" if seen["hits"] > 1 else ""
    for text, style in (
        (seen["printed"], ""),
        ("" if seen["printed"] and seen["value"] == "None" else seen["value"], VALUE),
        (seen["error"], "red"),
        (f"Before {seen['place']}{times}. {seen['note']}", "dim"),
    ):
        if text:
            context.console.print(indented(Text(plain(text).rstrip(), style)))


def sql(context: PromptContext, database: str | None, query: str) -> None:
    """Run SQL or a Redis command on a replica's copy of the data."""
    seen = context.call("query_data", query=query, database=database)
    names = [one_line(name) for name in seen["columns"]]
    rows = [list(map(_cell, row)) for row in seen["rows"]]
    if len(names) * NARROWEST_COLUMN > context.console.width:
        for row in rows:
            context.console.print(
                indented(_table([], list(zip(map(Text, names), row, strict=True))))
            )
            context.console.print()
    elif rows:
        context.console.print(indented(_table(names, rows)))
    done = f"{counted(seen['count'], 'row')}{'' if names else ' changed'}"
    about = f"{done} in the replica's {seen['database']}. {seen['note']}"
    context.console.print(indented(Text(one_line(about), "dim")))


def _table(names: list[str], rows: list[Any]) -> Table:
    table = Table(box=None, pad_edge=False, show_header=bool(names))
    for name in names or ("", ""):
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _cell(value: Any) -> Text:
    if value is None:
        return Text("NULL", "dim")
    return Text(
        one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    )
