"""The service's own work, which nobody probes: many calls of small functions."""

from dataclasses import dataclass


@dataclass
class Room:
    id: str
    seats: int
    rate: float
    free: bool


def arguments(number):
    """New objects each time: Python builds an instance's `__dict__` when it is first read."""
    booking = {
        "id": number,
        "course": "Linear algebra",
        "nights": 3,
        "starts": "2030-01-31T09:00:00",
        "email": "ada@example.com",
        "callback": "https://example.com/hooks/booked?team=7",
        "paid": False,
        "discount": 0.1,
        "coupon": None,
        "password": "not for snapshots",
    }
    rooms = [Room(f"PP-{200 + n}", 10 + n, 12.5 * n, n % 3 > 0) for n in range(20)]
    return number, booking, rooms, "Ada Lovelace", "Needs a projector and two whiteboards."


def fits(room, people):
    return room.free and room.seats >= people


def price(room, hours):
    return round(room.rate * hours * (0.9 if hours > 4 else 1), 2)


def offers(rooms):
    return {
        people: min(price(room, 6) for room in rooms if fits(room, people))
        for people in range(5, 30, 5)
    }
