"""What goes to a model and comes back, in no provider's format."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from autodebugger.journal.log import check_size
from autodebugger.support.errors import InputError

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every provider accepts as the name or the id of a call."""

Ending = Literal["", "done", "too_long", "refused"]


@dataclass
class RequestedCall:
    """A tool call as the model wrote it. Nothing in it can be trusted to be well formed."""

    id: str = ""
    name: str = ""
    arguments: str = ""

    def parsed(self) -> dict[str, Any]:
        try:
            arguments = json.loads(self.arguments.strip() or "{}", strict=False)
            json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"The arguments are not valid JSON: {error}.", "Call the tool again."
            ) from error
        if not isinstance(arguments, dict):
            raise InputError("The arguments are not a JSON object.", "Call the tool again.")
        check_size(arguments)
        return arguments

    @property
    def is_readable(self) -> bool:
        try:
            self.parsed()
        except InputError:
            return False
        return True

    @property
    def well_formed(self) -> bool:
        return self.is_readable and bool(NAME.fullmatch(self.id) and NAME.fullmatch(self.name))


@dataclass(frozen=True)
class Tokens:
    """Tokens. `input` includes those read from the provider's cache and written to it."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class Reply:
    """One reply, filled in as it streams."""

    text: str = ""
    calls: list[RequestedCall] = field(default_factory=list)
    usage: Tokens | None = None
    ending: Ending = ""
    """Empty until the provider says why the reply ended; still empty when the stream was cut."""
    native: Any = None
    """The signed reasoning that the provider wants back, in its own format. Never stored."""
    native_holds_calls: bool = True
    """If so, it cannot go back once a call has had to be rewritten."""


@dataclass(frozen=True)
class Said:
    """A message to the model."""

    text: str


@dataclass(frozen=True)
class PastReply:
    """An earlier reply of the model, and the result of each of its calls."""

    text: str
    calls: tuple[tuple[RequestedCall, str], ...] = ()
    native: Any = None
