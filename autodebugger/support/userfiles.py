"""People's files: reading them whatever an editor did to them, and never leaving half of one."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from autodebugger.support.errors import InputError

MAX_BYTES = 16 * 2**20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")


def encoding_of(data: bytes) -> str:
    """One of Unicode's, or Windows-1252. `data` may be the start of a stream."""
    from chardet import detect  # Slow to import, and many commands read no file.

    found = detect(data, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES, compat_names=False)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), errors="replace")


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
