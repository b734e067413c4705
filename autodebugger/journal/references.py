"""The name of a value in a graph, such as `e12.output.snapshots.0.probe` or `e3.output["a.b"]`.

An event's `Basis` uses such names to say how it used its parents.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from autodebugger.journal.events import Event
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import one_line

Path = tuple[str, ...]

ID = re.compile(r"[^\s.\[\]\"]+")
CAUSAL = "causal"
"""The key of a payload that holds its ports and its exact sources."""
MISSING: Any = object()

_STEP = re.compile(rf'\.({ID.pattern})|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\]')


@dataclass(frozen=True)
class Reference:
    """An event, and a path into its output. The empty path is the whole output."""

    event: str
    path: Path = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        event = ID.match(text)
        try:
            steps = parse_path(text[event.end() :]) if event else None
        except InputError:
            steps = None
        if event is None or steps is None or steps[:1] not in ((), ("output",)):
            raise InputError(
                f"{one_line(text, 80)!r} names no field.",
                'Write EVENT or EVENT.output.FIELD, such as e12.output.rows.0["unit price"].',
            )
        return cls(event[0], steps[1:])

    def __str__(self) -> str:
        return f"{self.event}.output{_spelled(self.path)}" if self.path else self.event


def at(event: str, *path: str | int) -> str:
    """The reference to a field of an event's output."""
    return str(Reference(event, tuple(map(str, path))))


def field_name(*path: str | int) -> str:
    """The name of a field inside an output, such as `rows.0.price`."""
    return _spelled(tuple(map(str, path))).removeprefix(".")


def parse_path(text: str) -> Path:
    spelled = text if text[:1] in ("", ".", "[") else f".{text}"
    steps, offset = [], 0
    while step := _STEP.match(spelled, offset):
        try:
            steps.append(step[1] or step[2] or json.loads(step[3]))
        except ValueError:
            break
        offset = step.end()
    if offset < len(spelled):
        raise InputError(f"{one_line(text, 80)!r} names no field.")
    return tuple(steps)


def output_of(event: Event) -> Any:
    """`payload.output` of a result, a decision, a merge or a memory; else the payload itself."""
    payload = event.payload
    counts_tokens = event.event_type == "model_call" and "estimated" in payload
    if "output" in payload and not counts_tokens:
        return payload["output"]
    return {name: value for name, value in payload.items() if name != CAUSAL}


def value_at(data: Any, path: Path) -> Any:
    """The value at `path`, or `MISSING`."""
    for step in path:
        if isinstance(data, dict) and step in data:
            data = data[step]
        elif isinstance(data, list) and re.fullmatch(r"[0-9]{1,9}", step) and int(step) < len(data):
            data = data[int(step)]
        else:
            return MISSING
    return data


def _spelled(path: Path) -> str:
    return "".join(
        f".{step}" if ID.fullmatch(step) else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in path
    )


class Basis(BaseModel, frozen=True, extra="forbid"):
    """Every reference in it is to a parent of the event."""

    ports: dict[str, str] = {}
    """The inputs of a decision or a merge, each a reference."""
    rule: str = ""
    """The registered rule that computed the output from the ports. A model's decision has none."""
    given: dict[str, Any] = {}
    """The rule's other arguments, such as a threshold."""
    exact: dict[str, str] = {}
    """For a field of the output, the reference that it is a copy of. `""` is the whole output."""

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls.model_validate(event.payload.get(CAUSAL, {}))

    @property
    def events(self) -> list[str]:
        return [Reference.parse(r).event for r in (*self.ports.values(), *self.exact.values())]
