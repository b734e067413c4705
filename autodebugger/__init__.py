"""Auto Debugger: from a URL that shows a bug to a verified commit.

The names in `__all__`, and those of `autodebugger.recorder`, are the whole Python API.
"""

from typing import TYPE_CHECKING

from autodebugger._api import debug
from autodebugger.support.errors import (
    AutoDebuggerError,
    InputError,
    RefusedError,
    UnreachableError,
)

__all__ = ["AutoDebuggerError", "InputError", "RefusedError", "Result", "UnreachableError", "debug"]

if TYPE_CHECKING:
    from autodebugger.investigation.result import Result
else:

    def __getattr__(name):
        # `Result` brings pydantic and the journal with it, which no command should wait for.
        if name != "Result":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from autodebugger.investigation.result import Result

        return Result
