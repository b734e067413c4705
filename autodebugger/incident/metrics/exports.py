"""Metrics that were saved as CSV or JSON."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from autodebugger.errors import InputError
from autodebugger.incident.logs.entries import json_object
from autodebugger.incident.metrics.names import Samples, recognised
from autodebugger.incident.metrics.tables import (
    MAX_COLUMNS,
    SMALLER,
    Column,
    Row,
    check_cells,
    check_columns,
    columns_of,
)
from autodebugger.incident.packing import whole_text
from autodebugger.incident.times import Clock
from autodebugger.plaintext import counted
from autodebugger.tools.gathered import SourceReport

MAX_BYTES = 32 * 2**20
_DEEPEST = 8
_SELECTOR = re.compile(r"([^{}]*)\{(.*)\}")
_SURROGATES = re.compile(r"(?i)(\\ud[89ab]\w\w\\ud[c-f]\w\w|\\\\)|\\ud[89a-f]\w\w")
_NAME_KEYS = ("metric", "name", "target", "Label", "label", "series")
_POINT_KEYS = ("values", "points", "datapoints", "Datapoints", "pointlist", "data", "samples")


def read_export(
    path: Path, name: str, clock: Clock, mapped: Mapping[str, str]
) -> tuple[list[Samples], SourceReport]:
    text = whole_text(path, MAX_BYTES, SMALLER).strip(" \n")
    text = re.sub(r"(?m)^(?:```\w*|// .*)$", "", text)  # As pasted from a chat or a ticket.
    clock.anchor = path.stat().st_mtime
    gaps: list[str] = []
    columns = (_from_json if re.match(r"\s*[{\[]", text) else _from_csv)(text, clock, gaps)
    if not any(column.points for column in columns):
        raise InputError("It holds no numbers with times.")
    check_columns(len(columns))
    found = []
    for column in columns:
        title, labels = column.name, column.labels
        if selector := _SELECTOR.fullmatch(title[:2000]):
            labels = {**labels, **dict(re.findall(r'\b(\w+)="([^"]*)"', selector[2]))}
            title = labels.pop("__name__", selector[1].strip() or path.stem)
        title = path.stem if title.lower() in ("", "value") else title
        found.append(
            replace(recognised(title, column.points, labels, mapped, column.unit), source=name)
        )
    return found, SourceReport.of(name, gaps, clock.notes)


def _from_csv(text: str, clock: Clock, gaps: list[str]) -> list[Column]:
    lines = [line for line in text.split("\n")[:200] if line.strip()]
    body = lines[len(lines) // 3 :]
    delimiter = next((d for d in "\t;|" if 2 * sum(d in line for line in body) > len(body)), ",")
    check_cells(text.count("\n") + text.count(delimiter))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        table = [[cell.strip() for cell in row] for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} is not CSV: {error}.") from error
    table = [row for row in table if not row[0].startswith("# ")]
    trial = Clock(clock.zone)
    # The header is the last row above the data: titles and `sep=;` may come before it.
    data = (
        n
        for n, row in enumerate(table[:200])
        if any(map(trial.read, row))
        and any(re.match(r"[-+.,]?\d", c) and not trial.read(c) for c in row)
    )
    first = next(data, 1)
    # A first sample that has a time and no number is no header.
    while 1 < first < len(table) and _is_like(table[first - 1], table[first], trial):
        first -= 1
    if len(table) < 2 and first:
        raise InputError("It has no rows.")
    if first == 0:
        raise InputError("It has no header.", "Name its columns in the first row.")
    header = max(reversed(table[:first]), key=lambda row: sum(map(bool, row)))
    names, seen = [], Counter[str]()
    for name in header:
        seen[name] += 1
        names.append(f"{name} {seen[name]}" if seen[name] > 1 else name)
    rows: list[Row] = []
    for row in table[first:]:
        if any(row[len(names) :]):
            gaps.append(f"Left out rows that have more cells than the header's {len(names)}.")
        elif row != header:
            rows.append(
                {name: cell for name, cell in zip(names, row, strict=False) if name or ":" in cell}
            )
    return columns_of(rows, clock, gaps, comma=delimiter == ";")


def _is_like(row: list[str], sample: list[str], clock: Clock) -> bool:
    return any(clock.read(a) and clock.read(b) for a, b in zip(row, sample, strict=False))


def _from_json(text: str, clock: Clock, gaps: list[str]) -> list[Column]:
    # Half an emoji cannot be stored.
    text = _SURROGATES.sub(lambda escapes: escapes[1] or "?", text)
    check_cells(text.count(",") + text.count("{") + text.count("["))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        lines = [json_object(line) for line in text.split("\n") if line.strip()]
        document = [line for line in lines if line is not None]
        if 2 * len(document) < len(lines):
            raise InputError(f"It is not JSON: {error}.") from error
        if broken := len(lines) - len(document):
            gaps.append(f"Left out {counted(broken, 'line')} that JSON does not allow.")
    tables = list(islice(_tables(document, "", {}, clock, 0), MAX_COLUMNS + 1))
    check_columns(len(tables))
    return [
        Column(
            f"{name} {column.name}".strip() if column.name.lower() != "value" else name,
            labels | column.labels,
            column.points,
            column.unit,
        )
        for name, labels, rows in tables
        for column in columns_of(rows, clock, gaps)
    ]


def _tables(
    data: Any, name: str, labels: dict[str, str], clock: Clock, depth: int
) -> Iterator[tuple[str, dict[str, str], list[Row]]]:
    """The series in a document, each as rows, with the name and labels that lie around it."""
    if depth > _DEEPEST or not data:
        return
    if isinstance(data, list):
        if all(isinstance(item, list) and len(item) == 2 for item in data):
            # Graphite puts the value first.
            time = int(all(clock.read(item[1]) for item in data[:9]) and not clock.read(data[0][0]))
            yield name, labels, [{"time": item[time], "value": item[1 - time]} for item in data]
        elif rows := [item for item in data if isinstance(item, dict)]:
            if any(
                isinstance(row.get(key), list)
                for row in rows[:9]
                for key in (*_POINT_KEYS, "Values")
            ):
                for row in rows:
                    yield from _tables(row, name, labels, clock, depth + 1)
            else:
                yield name, labels, [_flat(row) for row in rows]
    elif isinstance(data, dict):
        for key in ("metric", "labels", "tags"):
            if isinstance(data.get(key), dict):
                labels = labels | {str(k): str(v) for k, v in data[key].items()}
        own = next((data[key] for key in _NAME_KEYS if isinstance(data.get(key), str)), name)
        name, labels = (
            labels.get("__name__", own),
            {k: v for k, v in labels.items() if k != "__name__"},
        )
        lists = {
            "value" if key.lower() == "values" else key: value
            for key, value in data.items()
            if isinstance(value, list) and value and not isinstance(value[0], list | dict)
        }
        if len(lists) > 1 and any(clock.read(values[0]) for values in lists.values()):
            yield (
                name,
                labels,
                [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=False)],
            )
            return
        for key, value in data.items():
            wrapping = key in (*_POINT_KEYS, "result", "results", "series", "metrics", "rows")
            if isinstance(value, list | dict) and key not in ("labels", "tags", "stats", "meta"):
                yield from _tables(value, name if wrapping else key, labels, clock, depth + 1)


def _flat(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            flat |= _flat(value, f"{prefix}{name}.")
        elif not isinstance(value, list | dict):
            flat[prefix + name] = value
    return flat
