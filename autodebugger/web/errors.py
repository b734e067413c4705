"""Errors with an HTTP status of their own, and the status of all others."""

from autodebugger.support.errors import AutoDebuggerError, InputError, UnreachableError


class NotFoundError(InputError):
    """There is no such run, or it has no such thing."""


class ConflictError(InputError):
    """The run is in no state for that."""


class BusyError(InputError):
    """A limit is reached for now."""


_STATUSES = (
    (NotFoundError, 404),
    (ConflictError, 409),
    (BusyError, 429),
    (InputError, 400),
    (UnreachableError, 503),
)


def status_of(error: AutoDebuggerError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 409)
