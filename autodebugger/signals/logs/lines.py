"""The lines of a file of any size: decompressed, decoded, and out of their container's wrapping."""

import bz2
import codecs
import gzip
import json
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BufferedIOBase, BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from autodebugger.errors import InputError
from autodebugger.signals.times import STAMP
from autodebugger.userfiles import decode, wide_encoding

MAX_LINE = 2**22
"""The most characters of one line that are read. A snapshot can be nearly this long."""
CUT = "\0…"
"""Ends a line that was longer."""

Envelope = tuple[str | float | None, Mapping[str, Any]]
"""The time and the labels that a container or a server gave a line."""
Line = tuple[int | None, str, Envelope | None]
"""Its number, its text and its envelope."""

_BLOCK = 2**18
_PACKED: dict[bytes, Callable[[BufferedReader], BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}
_UNREADABLE = {b"PK\x03\x04": "a zip archive", b"\x28\xb5\x2f\xfd": "packed with zstd"}
_COLOUR = re.compile(r"\x1b\[[\d;]{0,30}[mK]")
_SPREAD_JSON = re.compile(r'\s*(?:\[\s*\{\s*"|\{[ \t\r]*\n)')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_WRAPPINGS = tuple(
    map(
        re.compile,
        (
            r"(?P<time>\d{4}-\S{15,31}) (?P<stream>stdout|stderr) (?P<part>[PF])(?: |$)",
            r"(?:\[(?P<pod>pod/\S{1,200})\] )?"
            r"(?P<time>\d{4}-\S{14}\.\d{7,9}(?:Z|[+-]\S{5}))(?: |$)",
            r"\[(?P<pod>pod/\S{1,200})\] ",
            r"(?P<container>[a-z][\w.-]{0,80}[-_]\d{1,3}) +\|(?: |$)",
            rf"(?:<\d+>)?(?P<time>{STAMP}) (?P<host>[a-z\d][\w.-]{{0,80}}) "
            r"(?P<program>[\w./@-]{1,80})\[\d+\]:(?: |$)",
        ),
    )
)


def file_lines(path: Path, advance: Callable[[int], None], tail: int = 0) -> Iterator[Line]:
    """`advance` hears how many bytes are done. With `tail`, a plain file gives only its end.

    A file that cannot be read to its end gives what it can, then raises `InputError`.
    """
    try:
        with path.open("rb") as file:
            start = file.peek(8)
            if what := next((w for mark, w in _UNREADABLE.items() if start.startswith(mark)), ""):
                hint = "Unpack it; gzip, bzip2 and xz need not be."
                if path.suffix.lower() in (".xlsx", ".ods"):
                    what, hint = "a spreadsheet", "Save it as CSV."
                raise InputError(f"It is {what}.", hint)
            unpack = next((f for mark, f in _PACKED.items() if start.startswith(mark)), None)
            skipped = os.fstat(file.fileno()).st_size - tail if tail else 0
            if whole := bool(unpack or wide_encoding(start) or skipped <= 0):
                blocks = _blocks(unpack(file) if unpack else file, lambda: advance(file.tell()))
            else:
                file.seek(skipped)
                file.readline(MAX_LINE)
                blocks = _blocks(file, lambda: advance(file.tell()))
            texts = _texts(blocks)
            first = next(texts, "")
            split = _objects if whole and _SPREAD_JSON.match(first) else _split
            yield from _unwrapped(split(chain([first], texts), whole))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"Reading stopped: {reason}.") from error


def _blocks(stream: BufferedIOBase, advance: Callable[[], None]) -> Iterator[bytes]:
    while block := stream.read1(_BLOCK):
        advance()
        yield block


def _texts(blocks: Iterator[bytes]) -> Iterator[str]:
    first = next(blocks, b"")
    if encoding := wide_encoding(first):
        yield from codecs.iterdecode(chain([first], blocks), encoding, "replace")
        return
    held = b""
    for block in chain([first], blocks):
        block = held + block
        end = block.rfind(b"\n") + 1 or _last_character(block)
        held = block[end:]
        yield _decoded(block[:end])
    yield _decoded(held)


def _last_character(block: bytes) -> int:
    """Where it starts in UTF-8: the next block may hold the rest of it."""
    starts = (n for n in range(len(block) - 1, max(len(block) - 5, -1), -1) if block[n] >> 6 != 2)
    return next(starts, len(block))


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        # Line by line, since one stray byte says nothing about the lines around it.
        return "".join(decode(b"  " + line)[2:] for line in data.splitlines(keepends=True))


def _split(texts: Iterable[str], numbered: bool) -> Iterator[Line]:
    held, number, after_return = "", 0, False
    for text in texts:
        if not text:
            continue
        text, after_return = text.removeprefix("\n" * after_return), text.endswith("\r")
        if "\r" in text:
            text = re.sub(r"\r\r?\n|\r", "\n", text)
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        text = text.replace("\N{NO-BREAK SPACE}", " ")  # As copying from a web page leaves them.
        # Truncating a log in place leaves a hole of zero bytes before the next line.
        lines = text.replace("\0", "").replace("\ufeff", "").split("\n")
        lines[0] = held if held.endswith(CUT) else held + lines[0]
        if len(lines[0]) > MAX_LINE:
            lines[0] = lines[0][:4000] + CUT
        held = lines.pop()
        for line in lines:
            number += 1
            yield number if numbered else None, line, None
    if held:
        yield number + 1 if numbered else None, held, None


def _objects(texts: Iterator[str], numbered: bool) -> Iterator[Line]:
    """JSON objects in an array, or spread over lines as jq prints them."""
    held, number, decoder = "", 1, json.JSONDecoder()
    for text in texts:
        held, start = held + text, 0
        while gap := _BETWEEN_OBJECTS.match(held, start):
            number += gap[0].count("\n")
            start = gap.end()
            try:
                end = decoder.raw_decode(held, start)[1]
            except (ValueError, RecursionError):
                break
            yield number, re.sub(r"[\r\n]\s*", "", held[start:end]), None
            number += held.count("\n", start, end)
            start = end
        held = held[start:]
        if len(held) > MAX_LINE:
            break
    for offset, line, _ in _split(chain([held], texts), numbered):
        yield number - 1 + (offset or 1), line, None


def _unwrapped(lines: Iterator[Line]) -> Iterator[Line]:
    sample: list[Line] = []
    try:
        sample.extend(islice(lines, 20))
    except Exception:
        yield from sample
        raise
    lines = chain(sample, lines)
    if any(_docker(text) for _, text, _ in sample):
        yield from _joined(lines, _docker)
    elif wrapping := next((w for w in _WRAPPINGS if any(w.match(t) for _, t, _ in sample)), None):
        yield from _joined(lines, lambda text: _prefixed(wrapping, text))
    else:
        yield from lines


_Part = tuple[str, Envelope, bool]
"""The text inside a wrapping, its envelope, and whether the line ends with it."""


def _docker(text: str) -> _Part | None:
    try:
        record = from_json(text)
        inner, envelope = record["log"], (record["time"], {"stream": record["stream"]})
        return _COLOUR.sub("", inner.rstrip("\r\n")), envelope, inner.endswith("\n")
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _prefixed(wrapping: re.Pattern[str], text: str) -> _Part | None:
    if not (match := wrapping.match(text)):
        return None
    labels = {name: value for name, value in match.groupdict().items() if value}
    stamp, ends = labels.pop("time", None), labels.pop("part", "F") == "F"
    return text[match.end() :], (stamp, labels), ends


def _joined(lines: Iterable[Line], unwrap: Callable[[str], _Part | None]) -> Iterator[Line]:
    """Container runtimes split a long line into parts."""
    held, size = [], 0
    for number, text, _ in lines:
        inner, envelope, ends = unwrap(text) or (text, None, True)
        held.append(inner)
        size += len(inner) + 1
        if ends or size > MAX_LINE:
            yield number, "".join(held), envelope
            held, size = [], 0
    if held:
        yield number, "".join(held), envelope
