"""Loading the runtime into a service that is running, and taking it out again."""

from autodebugger.service.attach.loading import (
    METHODS,
    Attached,
    attach,
    detach,
    run_command,
    way_in,
    without_runtime,
)
from autodebugger.service.attach.visit import Visit

__all__ = [
    "METHODS",
    "Attached",
    "Visit",
    "attach",
    "detach",
    "run_command",
    "way_in",
    "without_runtime",
]
