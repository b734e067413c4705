"""The errors that a user can act on. Each says what happened and what to do next."""


class AutoDebuggerError(Exception):
    """Shown as one message with no traceback; the command ends with `exit_status`."""

    exit_status = 1
    run: str | None = None
    """The id of the saved run that this ended, if one had begun."""

    def __init__(self, problem: str, next_step: str = "") -> None:
        gap = "" if problem.endswith("\n") else " "
        super().__init__(f"{problem}{gap}{next_step}".strip())
        self.problem = problem
        self.next_step = next_step


class InputError(AutoDebuggerError):
    """A flag, an argument or a file is wrong."""

    exit_status = 2


class RefusedError(InputError):
    """The action needs an approval that was not given."""


class UnreachableError(AutoDebuggerError):
    """The service, the repo or the model could not be reached."""

    exit_status = 3


class ReplicaError(UnreachableError):
    """A replica could not be made or started."""


class CommitError(AutoDebuggerError):
    """A patch could not be committed or applied. The repo is as it was."""


def refuse_newer(document: object, known: int, what: str) -> None:
    """Raise if `document` is an object whose `format` is above `known`. `what` names its file."""
    found = document.get("format") if isinstance(document, dict) else None
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{what} has format {found}; this version reads up to {known}.", "Upgrade autodebugger."
        )
