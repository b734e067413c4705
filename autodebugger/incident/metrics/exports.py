"""Metrics that were saved as CSV or JSON, with a column or a row for each metric."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from autodebugger.incident.gathered import SourceReport
from autodebugger.incident.inputs import whole_text
from autodebugger.incident.logs.entries import json_object
from autodebugger.incident.metrics.meanings import STATUS_LABELS, UNITS, Samples, recognised
from autodebugger.incident.metrics.series import Point
from autodebugger.incident.times import Clock
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted, one_line

Row = Mapping[str, Any]

MAX_CELLS = 1_000_000
MAX_COLUMNS = 2000
SMALLER = "Export a shorter time, a longer step or fewer series."

_NAME_COLUMNS = ("metric", "name", "__name__", "metric_name", "metricname", "series", "target")
_LABEL_COLUMNS = (*STATUS_LABELS, "pid", "le", "quantile", "port", "worker", "shard", "instance")
_BLANKS = {"", "-", "\N{EN DASH}", "—", "null", "none", "nan", "n/a", "#n/a", "na", "undefined",
    "inf", "+inf"}  # fmt: skip
_CELL = re.compile(r"([-+]?(?:\d[\d.,' ]*+|[.,]\d++)(?:e[-+]?\d{1,3})?) ?([a-zµ%/]*)")
_SIMPLE = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?")
_DAY_ZERO = datetime(1899, 12, 30)
_PLAIN = str.maketrans(
    "\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}\N{GREEK SMALL LETTER MU}", "-'µ"
)
_SIZES = {"k": 1e3, "mil": 1e6}
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
}
MAX_BYTES = 32 * 2**20
_DEEPEST = 8
_SELECTOR = re.compile(r"([^{}]*)\{(.*)\}")
_SURROGATES = re.compile(r"(?i)(\\ud[89ab]\w\w\\ud[c-f]\w\w|\\\\)|\\ud[89a-f]\w\w")
_NAME_KEYS = ("metric", "name", "target", "Label", "label", "series")
_POINT_KEYS = ("values", "points", "datapoints", "Datapoints", "pointlist", "data", "samples")


@dataclass
class Column:
    """One series as a file has it. With a `unit`, its values were converted to that."""

    name: str
    labels: dict[str, str]
    points: list[Point] = field(default_factory=list)
    unit: str = ""


def check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"It has more than {MAX_CELLS:,} cells.", SMALLER)


def check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"It has more than {MAX_COLUMNS:,} columns or series.", SMALLER)


def columns_of(
    rows: Sequence[Row], clock: Clock, gaps: list[str], comma: bool = False
) -> list[Column]:
    """`comma` says that a number such as 1,234 more likely has a decimal comma."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_columns(len(names))
    check_cells(len(names) * len(rows))
    stamps, used = _stamps(rows, names, clock)
    for stamp in stamps:
        clock.learn(str(stamp).strip())
    times = [clock.read(stamp) for stamp in stamps]
    if untimed := [stamp for stamp, time in zip(stamps, times, strict=True) if time is None]:
        example = one_line(str(untimed[0]), 40)
        gaps.append(f"Left out {counted(len(untimed), 'row')} with no time, such as {example!r}.")
    timed = [(time, row) for time, row in zip(times, rows, strict=True) if time is not None]
    cells = {name: [row.get(name) for _, row in timed] for name in names if name not in used}
    numeric = [
        name for name in cells if name.lower() not in _LABEL_COLUMNS and _holds_numbers(cells[name])
    ]
    texts = [name for name in cells if name not in numeric and not _is_time(cells[name], clock)]
    naming = next((name for name in texts if name.lower() in _NAME_COLUMNS), None)
    # A column of remarks would make a series of each row.
    labelling = [name for name in texts if name != naming and _is_label(cells[name])]
    mark = _decimal_mark([cell for name in numeric for cell in cells[name]], comma, clock)
    found: dict[tuple[object, ...], Column] = {}
    unread: defaultdict[str, list[Any]] = defaultdict(list)
    for time, row in timed:
        labels = {
            name.removeprefix("labels."): str(row.get(name, "")).strip() for name in labelling
        }
        for name in numeric:
            if _is_blank(cell := row.get(name)):
                continue
            if (number := _number(cell, mark)) is None:
                unread[name].append(cell)
                continue
            own = str(row.get(naming, "")).strip() if naming else ""
            title = (
                own if own and (len(numeric) == 1 or name.lower() == "value") else f"{own} {name}"
            )
            if (column := found.get(key := (title, *labels.values()))) is None:
                column = found[key] = Column(title.strip(), labels)
                check_columns(len(found))
            column.points.append((time, number[0]))
            column.unit = number[1] or column.unit
    for name, values in unread.items():
        example = one_line(str(values[0]), 40)
        gaps.append(f"Left out {counted(len(values), 'value')} of {name}, such as {example!r}.")
    return list(found.values())


def _stamps(rows: Sequence[Row], names: Sequence[str], clock: Clock) -> tuple[list[Any], list[str]]:
    """Each row's time, and the columns that it came from."""
    plain = {name.lower(): name for name in names}
    if "date" in plain and "time" in plain:
        joined = [f"{row.get(plain['date'])} {row.get(plain['time'])}" for row in rows]
        if _is_time(joined, clock):
            return joined, [plain["date"], plain["time"]]
    # A count of bytes can look like a time, so a column that is called one comes first.
    for name in sorted(names, key=lambda n: not re.search(r"(?i)time|date|epoch|^ts?$|^at$", n)):
        if _is_time(stamps := [row.get(name) for row in rows], clock):
            return stamps, [name]
        if re.search(r"(?i)time|date", name) and _is_time(days := [*map(_serial, stamps)], clock):
            return days, [name]
    raise InputError(
        f"No column holds times; it has {one_line(', '.join(names), 200) or 'none'}.",
        "Give each row a timestamp, or its seconds since 1970.",
    )


def _serial(cell: Any) -> str:
    """A spreadsheet's date that has lost its format is a number of days."""
    days = (_number(cell, ".") or _number(cell, ",") or (0.0, ""))[0]
    is_date = 36_526 < days < 73_050  # From 2000 to 2100.
    return str(_DAY_ZERO + timedelta(seconds=round(days * 86400))) if is_date else str(cell)


def _sample(cells: Sequence[Any]) -> list[Any]:
    filled = [cell for cell in cells if not _is_blank(cell)]
    return filled[:: len(filled) // 40 + 1]


def _is_time(cells: Sequence[Any], clock: Clock) -> bool:
    trial, sample = Clock(clock.zone, clock.day_first, clock.anchor), _sample(cells)
    return 2 * sum(trial.read(cell) is not None for cell in sample) > len(sample)


def _holds_numbers(cells: Sequence[Any]) -> bool:
    sample = _sample(cells)
    numbers = sum(bool(_number(cell, ".") or _number(cell, ",")) for cell in sample)
    return 2 * numbers >= len(sample) > 0


def _is_label(cells: Sequence[Any]) -> bool:
    filled = [str(cell) for cell in cells if not _is_blank(cell)]
    return 2 * len(filled) > len(cells) and 2 * len(set(filled)) <= len(filled)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _BLANKS)


def _spelled(cells: Sequence[Any]) -> Iterator[str]:
    for cell in cells:
        has_mark = isinstance(cell, str) and not cell.isdigit()
        if has_mark and (match := _CELL.fullmatch(_plain(cell))):
            yield match[1].strip()


def _decimal_mark(cells: Sequence[Any], comma: bool, clock: Clock) -> str:
    """One number that can be read only one way decides for the whole file."""
    doubtful = ""
    for text in _spelled(cells):
        if marks := re.findall("[.,]", text):
            if len(set(marks)) == 2 or (len(marks) == 1 and not _GROUPED[marks[0]].fullmatch(text)):
                return str(marks[-1])
            if len(marks) > 1:
                return "." if marks[0] == "," else ","
            doubtful = text
    mark = "," if comma and "," in doubtful else "."
    if "," in doubtful or (doubtful and comma):
        clock.notes.add(f"{doubtful} was read as {(_number(doubtful, mark) or (0,))[0]:g}.")
    return mark


def _plain(cell: str) -> str:
    spaced = re.sub(r"\s", " ", normalize("NFKC", cell[:60]).strip().lower())
    return spaced.translate(_PLAIN)


def _number(cell: Any, mark: str) -> tuple[float, str] | None:
    """Its value in our unit, and that unit, as from `1.5 GiB` or `12,5 %`."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return (float(cell), "") if abs(cell) < 1e100 else None
    if mark == "." and isinstance(cell, str) and _SIMPLE.fullmatch(cell):
        return float(cell), ""
    if isinstance(cell, str) and (match := _CELL.fullmatch(_plain(cell))):
        digits, suffix = re.sub("[' ]", "", match[1]), match[2]
        other = "," if mark == "." else "."
        known = not suffix or suffix in UNITS or suffix in _SIZES
        if known and (other not in digits or _GROUPED[other].fullmatch(digits)):
            unit, factor = UNITS.get(suffix, ("", _SIZES.get(suffix, 1.0)))
            with suppress(ValueError):
                return float(digits.replace(other, "").replace(",", ".")) * factor, unit
    return None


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
