"""One request as it happened."""

from dataclasses import dataclass

from autodebugger.problem.exchange import Request, Response
from autodebugger.problem.recording import Recording


@dataclass(frozen=True, eq=False)
class Capture:
    """Fault localization, the reproduction and the replay of upstreams all start from one."""

    request: Request
    response: Response
    recording: Recording
    """Its statements and values, and the calls that it made to databases, caches and upstreams."""
    time: float
    """When it began, in seconds since the epoch."""
