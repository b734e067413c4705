"""Logging in a replica: no file outside the copy, and tracebacks where the verifier reads them."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import traceback
from typing import Any

from .plan import Plan


def install(plan: Plan) -> None:
    _keep_files_inside(plan)
    # Our runtime records exceptions itself, and its many trials should not pay for printing them.
    if "AUTODEBUGGER_RUNTIME" not in os.environ:
        _print_logged_exceptions()


def _keep_files_inside(plan: Plan) -> None:
    usual = logging.FileHandler.__init__

    @functools.wraps(usual)
    def open_inside(self: Any, filename: Any, *args: Any, **options: Any) -> None:
        if not plan.may_write(os.path.realpath(filename)):
            filename = os.path.join(plan.temp, os.path.basename(filename))
        usual(self, filename, *args, **options)

    logging.FileHandler.__init__ = open_inside  # type: ignore[method-assign]


def _print_logged_exceptions() -> None:
    """A service may log to a file or as JSON, and Django without DEBUG logs to no stream."""
    usual = logging.getLogRecordFactory()

    def make_record(*args: Any, **options: Any) -> logging.LogRecord:
        record = usual(*args, **options)
        with contextlib.suppress(Exception):
            if record.exc_info and record.exc_info[1] and record.levelno >= logging.ERROR:
                text = "".join(traceback.format_exception(*record.exc_info))
                os.write(2, text.encode(errors="replace"))
        return record

    logging.setLogRecordFactory(make_record)
