"""Rows of an export into series, whether it has a column or a row for each metric."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from unicodedata import normalize

from autodebugger.errors import InputError
from autodebugger.incident.metrics.names import STATUS_LABELS, UNITS
from autodebugger.incident.metrics.results import Point
from autodebugger.incident.times import Clock
from autodebugger.plaintext import counted, one_line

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
