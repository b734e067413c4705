"""What a request on a replica would have done to the world outside."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_VERBS = {"http": "called", "mail": "sent mail to", "job": "queued"}
_MOST_NAMED = 5


@dataclass(frozen=True)
class Effect:
    """An HTTP call, a mail or a queued job. None of them left the replica."""

    kind: Literal["http", "mail", "job"]
    what: str
    """The method and URL, the recipients, or the job's function."""
    detail: str = ""
    """The recorded status or error, the subject, or the arguments."""
    unrecorded: str = ""
    """Why the replica had no answer to it, so that what followed says nothing."""
    at_start: bool = False
    """Whether it came at start-up or from an import, where the live service is not recorded."""

    def __str__(self) -> str:
        when = " as it started" if self.at_start else ""
        said = f"{_VERBS[self.kind]} {self.what}{when}"
        if self.unrecorded:
            return f"{said}, but {self.unrecorded}"
        return f"{said}: {self.detail}" if self.detail else said


def listed(effects: Iterable[Effect]) -> str:
    """As the rest of a sentence that begins with `It`, with repeats folded."""
    counts = Counter(effects)
    said = [f"{effect} ({n} times)" if n > 1 else str(effect) for effect, n in counts.items()]
    if (more := len(said) - _MOST_NAMED) > 0:
        said[_MOST_NAMED:] = [f"and {more} more"]
    return "; ".join(said)
