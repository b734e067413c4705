"""What the user is told when something goes wrong: one line, never a traceback."""

import errno
import os
import sys
from typing import TYPE_CHECKING

from autodebugger.support.errors import AutoDebuggerError, InputError, UnreachableError
from autodebugger.support.plaintext import one_line, plain

if TYPE_CHECKING:
    from autodebugger.support.redaction import Redactor

INTERRUPTED = 130
BROKEN_PIPE = 141
UNEXPECTED = 70
"""Not 1, so that a script can tell a fault of ours from a run that found no fix."""

_MAKE_ROOM = "Make room on the disk, and try again."
_ADVICE: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _MAKE_ROOM),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), "Run as a user who may do that."),
}


def understood(error: Exception) -> Exception:
    """A full disk or a missing right is no fault of ours, wherever it was met."""
    if isinstance(error, OSError) and error.errno in _ADVICE:
        problem = f"Cannot use {error.filename or 'a file'}: {error.strerror}."
        return UnreachableError(problem, _ADVICE[error.errno])
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return InputError(f"The path {one_line(str(error.filename), 80)} is too long.")
    if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
        return UnreachableError(f"{error.strerror}.", _MAKE_ROOM)
    return error


def exit_status(failure: BaseException) -> int:
    if isinstance(failure, SystemExit) and failure.code == BROKEN_PIPE:
        return BROKEN_PIPE
    if not isinstance(failure, Exception):
        return INTERRUPTED
    known = understood(failure)
    return known.exit_status if isinstance(known, AutoDebuggerError) else UNEXPECTED


def explain(error: Exception, redactor: "Redactor | None" = None) -> str:
    """The message. An error that we did not foresee gets a log."""
    if isinstance(known := understood(error), AutoDebuggerError):
        return plain(str(known))
    # Every command imports this module, and few get here.
    import tempfile
    import traceback
    from pathlib import Path

    from autodebugger.support.redaction import Redactor
    from autodebugger.support.storage import save_text

    redactor = redactor or Redactor()
    redactor.learn(os.environ)
    what = one_line(redactor.text(f"{type(error).__name__}: {error}"), 200)
    try:
        descriptor, path = tempfile.mkstemp(prefix="autodebugger-error-", suffix=".log")
        os.close(descriptor)
        # Redacted before control characters are spelled out, which could split a secret.
        trace = plain(redactor.without_known("".join(traceback.format_exception(error))))
        save_text(Path(path), f"Python {sys.version} on {sys.platform}\n{trace}", redactor)
        where = f"The details, for a bug report, are in {path}"
    except OSError as unwritable:
        where = f"Its log could not be saved: {unwritable.strerror}."
    return f"Auto Debugger hit a fault of its own ({what}). {where}"
