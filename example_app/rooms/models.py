"""Rooms, courses and bookings."""

from dataclasses import dataclass

from rooms.slots import Slot


@dataclass(frozen=True)
class Room:
    id: str
    seats: int
    hourly_cents: int
    equipment: frozenset[str]
    restricted: bool


@dataclass(frozen=True)
class Course:
    slug: str
    title: str
    students: int
    equipment: frozenset[str]


@dataclass(frozen=True)
class Booking:
    id: int
    room_id: str
    course: str
    slot: Slot
    weeks: int
    weeks_used: int
    cancelled: bool


@dataclass(frozen=True)
class Cancellation:
    booking: Booking
    refund_cents: int
