"""What a run is made of."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel


class Event(BaseModel, frozen=True):
    """One thing that happened. Only `causal_parent_ids` says what it depends on."""

    id: str
    """Unique in its run: `e1`, `e2`, and so on."""
    run_id: str
    agent_id: str
    logical_seq: int
    """The order among the events of one agent."""
    event_type: str
    timestamp: datetime
    causal_parent_ids: tuple[str, ...]
    payload: dict[str, Any]
