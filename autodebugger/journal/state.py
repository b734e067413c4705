"""An agent's state: a pure fold of its own events, in the order of `logical_seq`.

Journals keep hashes of it, so a change to the fold needs a new format and a migration.
"""

import hashlib
import json
from collections.abc import Iterable
from datetime import UTC
from functools import reduce
from typing import Any

from pydantic import BaseModel, field_validator

from autodebugger.journal.events import Event
from autodebugger.journal.references import CAUSAL, output_of

SAVE_EVERY = 32

State = dict[str, Any]


class Saved(BaseModel, frozen=True):
    """The state of an agent after its event `logical_seq`."""

    agent_id: str
    logical_seq: int
    state: State

    @field_validator("state")
    @classmethod
    def _can_be_folded(cls, state: State) -> State:
        for part, empty in blank("").items():
            if part not in state or (empty is not None and type(state[part]) is not type(empty)):
                raise ValueError(f"its `{part}` is missing or of the wrong type")
        if not all(isinstance(count, int) for count in state["counts"].values()):
            raise ValueError("its `counts` are not numbers")
        return state


def canonical(data: Any) -> str:
    """JSON in ASCII, with sorted keys, no spaces, and whole numbers without a point."""
    # Tools such as jq write 2.0 as 2, which must not count as an edit.
    data = json.loads(json.dumps(data), parse_float=whole_or_float)
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def whole_or_float(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def sha256(data: Any) -> str:
    return hashlib.sha256(canonical(data).encode()).hexdigest()


def blank(agent: str) -> State:
    return {
        "agent_id": agent,
        "logical_seq": 0,
        "last_event": None,
        "history": "",
        "counts": {},
        "spawned": [],
        "said": None,
        "open_calls": {},
        "results": {},
        "memory": {},
        "hypotheses": {},
        "decisions": {},
    }


def fold(state: State, events: Iterable[Event]) -> State:
    return reduce(advance, events, state)


def advance(state: State, event: Event) -> State:
    """The state after `event`. It takes any payload, and leaves `state` as it is."""
    kind, payload, new = event.event_type, event.payload, dict(state)

    def put(part: str, key: object, value: Any) -> None:
        new[part] = {**state[part], str(key): value}

    time = event.timestamp.astimezone(UTC).isoformat(timespec="microseconds")
    whole = [event.id, event.logical_seq, kind, time, event.causal_parent_ids, payload]
    # The chain covers all of every event, so an edit shows even where the rest keeps nothing of it.
    new["history"] = sha256([state["history"], *whole])
    new["logical_seq"], new["last_event"] = event.logical_seq, event.id
    put("counts", kind, state["counts"].get(kind, 0) + 1)
    match kind:
        case "agent_spawn":
            new["spawned"] = [*state["spawned"], payload.get("agent")]
        case "message":
            new["said"] = payload.get("text")
        case "tool_call":
            put("open_calls", event.id, payload.get("tool"))
        case "tool_result":
            answered = event.causal_parent_ids
            call = next((parent for parent in answered if parent in state["open_calls"]), None)
            new["open_calls"] = {k: v for k, v in state["open_calls"].items() if k != call}
            put("results", payload.get("tool"), {"event": event.id, "error": payload.get("error")})
        case "memory_read" | "memory_write":
            entry = {"version": payload.get("version"), "value": payload.get("output")}
            put("memory", payload.get("name"), entry)
        case "hypothesis":
            standing = {name: payload.get(name) for name in ("statement", "state", "probability")}
            put("hypotheses", payload.get("id"), standing)
    causal = payload.get(CAUSAL)
    if kind in ("decision", "merge") or (isinstance(causal, dict) and causal.get("ports")):
        name = payload.get("name", kind) if kind == "decision" else kind
        put("decisions", name, {"event": event.id, "output": output_of(event)})
    return new
