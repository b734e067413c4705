"""The stretch of time that a log or metric tool is asked about."""

import math
from typing import Annotated

from pydantic import Field

from autodebugger.incident.times import Clock, Window, read_moment
from autodebugger.tools.run import Run

Since = Annotated[
    str,
    Field(
        description="A time, or an age such as 15m. Default: files whole, a server's last hour.",
    ),
]
Until = Annotated[str, Field(description="Likewise. Default: now.")]


def moment(run: Run, text: str) -> float | None:
    return read_moment(text, Clock.of(run.settings)) if text.strip() else None


def window(run: Run, since: str, until: str) -> Window:
    return Window(moment(run, since) or -math.inf, moment(run, until) or math.inf)
