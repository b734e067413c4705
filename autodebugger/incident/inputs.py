"""The logs, exports and runbooks that a user names: finding, opening and telling them apart."""

import bz2
import glob
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from itertools import islice
from pathlib import Path

from autodebugger.codebase.files import is_secrets_file
from autodebugger.incident.gathered import SourceReport
from autodebugger.support.errors import InputError
from autodebugger.support.userfiles import decode

MAX_FILES = 2000
PACKED_SUFFIX = re.compile(r"\.(?:gz|bz2|xz)$", re.IGNORECASE)
_PACKED: dict[bytes, Callable[[BufferedReader], BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    **{b"BZh%d" % level: bz2.BZ2File for level in range(1, 10)},
    b"\xfd7zXZ": lzma.LZMAFile,
}
_AS_TEXT = "Save it as CSV or as plain text."
_UNREADABLE = {
    b"PK\x03\x04": ("a zip archive or an office document", "Save it as CSV, or unpack it."),
    b"\x28\xb5\x2f\xfd": ("packed with zstd", "Unpack it; gzip, bzip2 and xz need not be."),
    b"\xd0\xcf\x11\xe0": ("an office document", _AS_TEXT),
    b"%PDF-": ("a PDF", _AS_TEXT),
    b"{\\rtf": ("rich text", _AS_TEXT),
    b"LPKSHHRH": ("a binary journal", "Save what `journalctl --file` prints of it."),
}
_ESCAPE = re.compile(r"\x1b(?:\[[\d;:?]{0,40}[A-Za-z]|\]8;[^\a\x1b\n]{0,2000}(?:\a|\x1b\\)|\(B)")
_START = 2**13
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_DOCUMENTS = (".json", ".jsonl", ".ndjson")
_LOG_NAME = re.compile(
    r"(?:\.|_|^)(?:log|jsonl|ndjson|out|err|txt|syslog|messages)(?:$|[.-])", re.I
)
_SERIES_ANSWER = re.compile(r'"resultType"\s*:\s*"(?:matrix|vector)"')
_ONLY_FIGURES = re.compile(r'[-+\d .,:/TZ%"]+(?:[\t;,][-+\d .%"]+)+')


def find_files(
    places: Iterable[str | Path],
    repo: Path,
    fits: Callable[[Path], bool],
    *,
    rotated: bool = False,
) -> tuple[list[Path], list[SourceReport]]:
    """The files, each once, and a report on each place that has none.

    A folder gives the files below it that `fits` takes. With `rotated`, a file brings its older
    parts, such as `app.log.1` and `app.log-20260301.gz`.
    """
    files: dict[str, Path] = {}
    reports = []
    for given in places:
        place = repo / os.path.expanduser(given)
        found = list(islice(_allowed(_files_at(place, fits, rotated), place, repo), MAX_FILES + 1))
        name = name_of(place, repo)
        if not found:
            why = "It holds no file to read." if os.path.exists(place) else "There is no such file."
            reports.append(SourceReport.failed(name, why))
        elif len(found) > MAX_FILES:
            why = f"Only its first {MAX_FILES:,} files were read."
            reports.append(SourceReport.of(name, [why]))
        for path in found[:MAX_FILES]:
            files.setdefault(os.path.realpath(path), path)
    return list(files.values()), reports


def name_of(path: Path, repo: Path) -> str:
    name = str(path.relative_to(repo) if path.is_relative_to(repo) else path)
    return name.encode(errors="replace").decode()


def _files_at(place: Path, fits: Callable[[Path], bool], rotated: bool) -> Iterator[Path]:
    if os.path.isdir(place):
        for folder, folders, names in os.walk(place):
            folders[:] = sorted(f for f in folders if f[0] != "." and f != "node_modules")
            yield from filter(fits, (Path(folder, n) for n in sorted(names) if n[0] != "."))
    elif os.path.exists(place):
        yield from _older_parts(place) if rotated else ()
        yield place
    else:
        yield from map(Path, sorted(glob.glob(str(place), recursive=True)))


def _older_parts(path: Path) -> list[Path]:
    """Oldest first: by date, or from the highest number down."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    date = r"\d{4}-?\d\d-?\d\d[\dT_.-]*"
    part = re.compile(
        rf"(?:{name}[._-](?:(\d{{1,4}})|{date})|{stem}(?:\.(\d{{1,4}})|[._-]{date}){suffix})"
        r"(?:\.(?:gz|bz2|xz|zst|zip))?"
    )
    try:
        matches = filter(None, map(part.fullmatch, os.listdir(path.parent)))
    except OSError:
        return []
    ordered = sorted(matches, key=lambda match: (-int(match[1] or match[2] or 0), match[0]))
    return [path.with_name(match[0]) for match in ordered]


def _allowed(paths: Iterable[Path], place: Path, repo: Path) -> Iterator[Path]:
    """A place in the repo needs no consent, so a link there must not lead out of it."""
    confined = Path(os.path.realpath(place)).is_relative_to(repo)
    for path in paths:
        real = Path(os.path.realpath(path))
        inside = real.is_relative_to(repo) and ".git" not in real.relative_to(repo).parts
        if os.path.isfile(real) and not is_secrets_file(real.name) and (inside or not confined):
            yield path


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedIOBase, BufferedReader]]:
    """Its content, and the file itself. They are one unless it is compressed."""
    try:
        with path.open("rb") as file:
            start = file.peek(8)
            for mark, (what, hint) in _UNREADABLE.items():
                if start.startswith(mark):
                    raise InputError(f"It is {what}.", hint)
            unpack = next((f for mark, f in _PACKED.items() if start.startswith(mark)), None)
            yield (unpack(file) if unpack else file), file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"Reading stopped: {reason}.") from error


def whole_text(path: Path, max_bytes: int, hint: str) -> str:
    """With `\\n` line endings. The limit is on the content, however small its file is."""
    with opened(path) as (content, _):
        data = content.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"It is larger than {max_bytes / 2**20:g} MB.", hint)
    return plain_text(re.sub(r"\r\r?\n|\r", "\n", decode(data)))


def first_text(path: Path) -> str:
    """Enough to tell what kind of file it is. Empty for one that cannot be read."""
    try:
        with opened(path) as (content, _):
            return plain_text(decode(content.read(_START)))
    except InputError:
        return ""


def plain_text(text: str) -> str:
    """Without what a terminal, a web page, `cat` or a truncation in place has left in it."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")
    return text.replace("\0", "").replace("\ufeff", "")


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
