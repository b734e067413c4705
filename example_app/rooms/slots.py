"""Weekly time slots. Times are minutes after midnight."""

from dataclasses import dataclass
from datetime import time

from rooms.errors import Refusal

DAYS = ("mon", "tue", "wed", "thu", "fri")


@dataclass(frozen=True)
class Slot:
    day: str
    start: int
    end: int

    @property
    def minutes(self):
        return self.end - self.start

    def overlaps(self, other):
        if self.day != other.day:
            return False
        return self.start <= other.end and other.start < self.end

    def label(self):
        return f"{self.day} {clock(self.start)}-{clock(self.end)}"


def clock(minutes):
    hour, minute = divmod(minutes, 60)
    return f"{hour:02}:{minute:02}"


def parse_time(text):
    try:
        parsed = time.fromisoformat(text)
    except ValueError:
        raise Refusal(f"{text!r} is not a time such as 09:30") from None
    return parsed.hour * 60 + parsed.minute


def parse_slot(day, start, end):
    if day not in DAYS:
        raise Refusal(f"The day must be one of {', '.join(DAYS)}")
    slot = Slot(day, parse_time(start), parse_time(end))
    if slot.minutes <= 0:
        raise Refusal("A slot must end after it starts")
    return slot
