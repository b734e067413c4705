"""What the user is told when something goes wrong: one line, never a traceback."""

import logging
import os
import sys
from typing import TYPE_CHECKING

from autodebugger.errors import AutoDebuggerError
from autodebugger.plaintext import one_line, plain

if TYPE_CHECKING:
    from autodebugger.redaction import Redactor

INTERRUPTED = 130
UNEXPECTED = 70
"""Not 1, so that a script can tell a fault of ours from a run that found no fix."""


def explain(error: Exception, redactor: "Redactor | None" = None) -> tuple[str, int]:
    """Return the message and the exit status. An error that we did not foresee gets a log."""
    if isinstance(error, AutoDebuggerError):
        return plain(str(error)), error.exit_status
    import tempfile
    import traceback

    from autodebugger.redaction import Redactor

    redactor = redactor or Redactor()
    redactor.learn(os.environ)
    what = one_line(redactor.text(f"{type(error).__name__}: {error}"), 200)
    try:
        descriptor, path = tempfile.mkstemp(prefix="autodebugger-error-", suffix=".log")
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(f"Python {sys.version} on {sys.platform}\n")
            file.write(plain(redactor.text("".join(traceback.format_exception(error)))))
        where = f"The details, for a bug report, are in {path}"
    except OSError as unwritable:
        where = f"Its log could not be saved: {unwritable.strerror}."
    return f"Auto Debugger hit a fault of its own ({what}). {where}", UNEXPECTED


def show_warnings() -> None:
    """Print each warning of ours once, on standard error."""
    logger = logging.getLogger("autodebugger")
    logger.handlers, logger.propagate = [_Once(logging.WARNING)], False


class _Once(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._said:
            self._said.add(text)
            print(f"warning: {one_line(text)}", file=sys.stderr)
