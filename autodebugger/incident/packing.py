"""Opening a log, an export or a runbook that may have been compressed or coloured."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path

from autodebugger.errors import InputError
from autodebugger.userfiles import decode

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
