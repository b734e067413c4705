"""Whether a file is a log or an export of metrics. Both come as CSV and as JSON."""

import re
from pathlib import Path

from autodebugger.incident.packing import PACKED_SUFFIX, first_text

_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_DOCUMENTS = (".json", ".jsonl", ".ndjson")
_LOG_NAME = re.compile(
    r"(?:\.|_|^)(?:log|jsonl|ndjson|out|err|txt|syslog|messages)(?:$|[.-])", re.I
)


def _naming(names: str) -> re.Pattern[str]:
    """Finds one of `names` as a key of JSON or as a cell of a header."""
    return re.compile(rf'(?im)(?:^|[",;|\t]) *(?:{names}) *(?:"\s*:|"? *(?:[,;|\t]|\r?$))')


_SAYS_SOMETHING = _naming(
    "@?message|msg|event|log|line|content|_raw|textPayload|snapshot|streams?|_source"
)
_OF_A_RECORD = _naming("(?:log[ _.]?)?level|levelname|severity|method")
"""A series may have these too, as labels."""
_OF_A_SERIES = _naming(
    r"metric|values?|datapoints|[\w .()-]{0,60}(?:p\d\d|total|count|rate|rps|avg)[\w ()%/-]{0,30}"
)
_SERIES_ANSWER = re.compile(r'"resultType"\s*:\s*"(?:matrix|vector)"')
_ONLY_FIGURES = re.compile(r'[-+\d .,:/TZ%"]+(?:[\t;,][-+\d .%"]+)+')


def is_export(path: Path) -> bool:
    suffix = _suffix(path)
    if suffix == ".txt":  # As a spreadsheet saves text with tabs.
        rows = [row for row in first_text(path).splitlines() if row.strip()]
        return 2 * sum(bool(_ONLY_FIGURES.fullmatch(row[:300])) for row in rows) > len(rows)
    return suffix in (*_TABLES, *_DOCUMENTS) and not _holds_records(first_text(path))


def is_log(path: Path) -> bool:
    """Tell which files of a folder to read."""
    if _suffix(path) in (*_TABLES, *_DOCUMENTS):
        return _holds_records(first_text(path))
    return bool(_LOG_NAME.search(path.name)) and not is_export(path)


def _suffix(path: Path) -> str:
    return Path(PACKED_SUFFIX.sub("", path.name)).suffix.lower()


def _holds_records(start: str) -> bool:
    if _SERIES_ANSWER.search(start):
        return False
    labelled = _OF_A_RECORD.search(start) and not _OF_A_SERIES.search(start)
    return bool(labelled or _SAYS_SOMETHING.search(start))
