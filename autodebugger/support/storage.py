"""The gate through which what a run has learnt goes into files. Each function raises `OSError`.

The journal's counterpart is `Journal.record`. tests/test_storage.py refuses any other write that
it does not list with a reason.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodebugger.support.redaction import Redactor
from autodebugger.support.userfiles import write_whole


@dataclass(frozen=True)
class Exact:
    """A part of a document that is stored as it is, because redaction would make it useless."""

    data: Any


def save_json(path: Path, data: Any, redactor: Redactor) -> None:
    write_whole(path, _line(data, redactor))


def append_json(path: Path, data: Any, redactor: Redactor) -> None:
    """One unbuffered write in append mode, so that the lines of several processes stay whole."""
    with open(path, "ab", buffering=0, opener=open_private) as file:
        file.write(_line(data, redactor))


def save_text(path: Path, text: str, redactor: Redactor) -> None:
    """Write text that has not been redacted yet, for its owner's eyes only."""
    write_whole(path, redactor.text(text).encode(errors="backslashreplace"), private=True)


def save_view(path: Path, text: str, redactor: Redactor) -> None:
    """Write a view of the journal, without the secrets that were learnt after their events.

    The rules have seen every event. Run again, they would take the view's markup for values.
    """
    write_whole(path, redactor.without_known(text).encode())


def open_private(name: str | Path, flags: int) -> int:
    # A link that came with a clone would send our writes wherever its author chose.
    return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)


def _line(data: Any, redactor: Redactor) -> bytes:
    return json.dumps(redactor.data(data), default=lambda exact: exact.data).encode() + b"\n"
