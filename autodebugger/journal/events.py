"""What a run is made of."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel


class EventDraft(BaseModel, frozen=True):
    """An event that a store has yet to number."""

    run_id: str
    agent_id: str
    event_type: str
    timestamp: datetime
    causal_parent_ids: tuple[str, ...]
    payload: dict[str, Any]

    def numbered(self, position: int, logical_seq: int) -> "Event":
        return Event(id=event_id(position), logical_seq=logical_seq, **dict(self))


class Event(EventDraft, frozen=True):
    """One thing that happened. Only `causal_parent_ids` says what it depends on."""

    id: str
    """Unique in its run: `e1`, `e2`, and so on."""
    logical_seq: int
    """The order among the events of one agent."""
    state_hash: str = ""
    """The SHA-256 of the agent's state after this event."""


def event_id(position: int) -> str:
    return f"e{position}"
