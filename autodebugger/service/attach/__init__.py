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

__all__ = ["METHODS", "Attached", "attach", "detach", "run_command", "way_in", "without_runtime"]
