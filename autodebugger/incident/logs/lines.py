"""The lines of a file of any size, decompressed and decoded."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from autodebugger.incident.inputs import first_text, opened, plain_text
from autodebugger.support.errors import AutoDebuggerError, InputError
from autodebugger.support.userfiles import decode, encoding_of

MAX_LINE = 2**22
"""The most characters of one line that are read. A snapshot can be nearly this long."""
CUT = "\0…"
"""Ends a line that was longer."""
SAMPLE = 20
"""The lines that tell a file's format."""

Envelope = tuple[str | float | None, Mapping[str, Any]]
"""The time and the labels that a container or a server gave a line."""
Line = tuple[int | None, str, Envelope | None]
"""Its number, its text and its envelope."""

_BLOCK = 2**18
_WIDE = ("utf-16", "utf-32")
_SPREAD_JSON = re.compile(r'\s*(?:\[\s*\{\s*"|\{[ \t\r]*\n)')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")


def file_lines(
    path: Path, advance: Callable[[int], None], start: int = 0, end: int | None = None
) -> Iterator[Line]:
    """`advance` hears the position in the file. `start` and `end` need one that is line by line.

    A file that cannot be read to its end gives what it can, then raises `InputError`.
    """
    with opened(path) as (content, file):

        def blocks() -> Iterator[bytes]:
            """Each ends with a line, and so can be decoded by itself."""
            while (room := _BLOCK if end is None else min(_BLOCK, end - file.tell())) >= 0:
                block = content.read1(room)
                try:
                    block += content.readline(MAX_LINE)
                finally:  # A damaged archive gives what it can.
                    yield block
                if not block:
                    return
                advance(file.tell())

        if start:
            file.seek(start)
            file.readline(MAX_LINE if end is None else min(MAX_LINE, end - start))
        encoding = encoding_of(head := next(data := blocks(), b""))
        whole = chain([head], data)
        wide = encoding in _WIDE
        texts = codecs.iterdecode(whole, encoding, "replace") if wide else map(decode, whole)
        first = next(texts, "")
        split = _objects if not start and _SPREAD_JSON.match(first) else _split
        yield from split(chain([first], texts), not start)


def is_line_by_line(path: Path) -> bool:
    """Whether it can be read from any line on."""
    with suppress(InputError), opened(path) as (content, file):
        plain = content is file and encoding_of(file.peek()) not in _WIDE
        return plain and not _SPREAD_JSON.match(first_text(path))
    return False


def _split(texts: Iterable[str], numbered: bool) -> Iterator[Line]:
    held, number, after_return = "", 0, False
    for text in texts:
        if not text:
            continue
        text, after_return = text.removeprefix("\n" if after_return else ""), text.endswith("\r")
        if "\r" in text:
            text = re.sub(r"\r\r?\n|\r", "\n", text)
        lines = plain_text(text).split("\n")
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


def looking_ahead(lines: Iterator[Line]) -> tuple[list[str], Iterator[Line]]:
    """The texts of the first lines, and all the lines. A damaged file fails only in its turn."""
    sample: list[Line] = []

    def failing(error: AutoDebuggerError) -> Iterator[Line]:
        yield from ()
        raise error

    try:
        sample.extend(islice(lines, SAMPLE))
    except AutoDebuggerError as error:
        lines = failing(error)
    return [text for _, text, _ in sample], chain(sample, lines)
