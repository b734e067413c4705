"""People's files: reading them whatever an editor did to them, and never leaving half of one."""

import codecs
import os
import shutil
import sys
from contextlib import suppress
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
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def read_text(path: Path, what: str, max_bytes: int = MAX_BYTES) -> str:
    """Return a file's text with `\\n` line endings. `what` names the file in errors."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read the {what} {path}: {reason}.") from error
    if len(data) > max_bytes:
        raise InputError(f"The {what} {path} is larger than {max_bytes / 2**20:g} MB.")
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")


def write_whole(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file in one step, and keep its owner and mode. Raises `OSError`.

    No reader sees half of it, and a full disk leaves the old one. A `private` file is ours
    alone, whatever it replaces.
    """
    draft = path.with_name(f".{os.urandom(4).hex()}.tmp")
    inherits = not private and path.is_file()
    try:
        draft.touch(0o600 if private or inherits else 0o666, exist_ok=False)
        draft.write_bytes(data)
        if inherits:
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
