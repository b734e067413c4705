"""Reading the files that people type or save, whatever their editor did to them."""

import codecs
from pathlib import Path

from autodebugger.errors import InputError

MAX_BYTES = 16 * 2**20

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if a file that begins with these bytes is in one of them."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if start[:2].count(0) == 1:
        return "utf-16-le" if start[0] else "utf-16-be"
    return None


def decode(data: bytes) -> str:
    """Decode by the byte order mark, else as UTF-16 or UTF-8 where it fits, else Windows-1252."""
    if encoding := wide_encoding(data):
        return data.decode(encoding, errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def read_text(path: Path, what: str, max_bytes: int = MAX_BYTES) -> str:
    """Return a file's text with `\\n` line endings. `what` names the file in errors."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise InputError(f"The {what} {path} is larger than {max_bytes / 2**20:g} MB.")
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")
