"""A log file outside the copy moves into the replica's temp folder, so the service can start."""

from __future__ import annotations

import functools
import logging
import os
from typing import Any

from .plan import Plan


def install(plan: Plan) -> None:
    usual = logging.FileHandler.__init__

    @functools.wraps(usual)
    def open_inside(self: Any, filename: Any, *args: Any, **options: Any) -> None:
        if not plan.may_write(os.path.realpath(filename)):
            filename = os.path.join(plan.temp, os.path.basename(filename))
        usual(self, filename, *args, **options)

    logging.FileHandler.__init__ = open_inside  # type: ignore[method-assign]
