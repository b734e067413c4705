"""Why a way into a process did not work."""


class Unavailable(Exception):
    """This way does not work here, and the process is untouched. Another way may work."""


class Forbidden(Exception):
    """The system or the process's owner does not allow it, so no other way is tried."""
