"""What replicas replay of a capture, as far as it is stored."""

from datetime import datetime

from autodebugger.journal.facts import Fact


class RequestTime(Fact, frozen=True):
    """When the live service got the failing request. Replicas live at the latest such time."""

    TYPE = "clock"
    request: str
    at: datetime
    started: datetime
    """When the service started."""
    zone: str
    """Its time zone, as TZ names one; empty if that is not known."""
    failed: bool
    """Whether the answer showed the symptom."""
