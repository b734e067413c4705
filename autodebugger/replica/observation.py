"""Playing a scenario on a fresh replica, and comparing what it answered."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autodebugger.problem.exchange import Request, Response, same_json
from autodebugger.replica import Replica
from autodebugger.replica.instance import advice, last_traceback

_PIECES = re.compile(r"[\n>]")
"""A page may be one line, with a form token in it."""
Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Observation:
    """One answer of a replica, and what the replica did while making it."""

    response: Response
    traceback: str = ""
    refusal: str = ""
    """What confinement refused meanwhile, with the flag that would allow it."""

    @property
    def exception(self) -> str:
        """The name of the exception that the replica printed, without its module."""
        return self.traceback.rpartition("\n")[2].partition(":")[0].rpartition(".")[2]

    @property
    def evidence(self) -> str:
        """Lines to add to a sentence about the answer."""
        return "".join(f"\n{part}" for part in (self.traceback, self.refusal) if part)


def observe(replica: Replica, request: Request, timeout: float) -> Observation:
    printed, refused = replica.printed(), len(replica.notes().refused)
    response = replica.send(request, timeout)
    if response.status >= 500:
        replica.wait_for_traceback(printed)
    output = replica.output(printed)
    return Observation(
        response,
        last_traceback(output) if response.crashed else "",
        advice(replica.notes().refused[refused:], output if response.crashed else ""),
    )


def observe_all(replica: Replica, requests: Sequence[Request], timeout: float) -> list[Observation]:
    """Send requests in order. A replica that stops answering is not waited for again."""
    seen: list[Observation] = []
    for request in requests:
        stuck = bool(seen) and not seen[-1].response.status
        seen.append(observe(replica, request, min(timeout, 2.0) if stuck else timeout))
    return seen


def differences(left: Any, right: Any, place: Place = ()) -> Iterator[Place]:
    """The places where two bodies differ: keys and indexes in JSON, lines and tags in text."""
    if isinstance(left, str) and isinstance(right, str) and not place:
        yield from differences(_PIECES.split(left), _PIECES.split(right))
    elif isinstance(left, dict) and isinstance(right, dict):
        for key in left.keys() | right.keys():
            if key in left and key in right:
                yield from differences(left[key], right[key], (*place, key))
            else:
                yield (*place, key)
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from differences(*pair, (*place, index))
    elif not same_json(left, right):
        yield place
