"""Queries."""

from rooms.errors import NotFound
from rooms.models import Booking, Course, Room
from rooms.slots import Slot


def to_room(row):
    equipment = frozenset(row["equipment"].split())
    return Room(row["id"], row["seats"], row["hourly_cents"], equipment, bool(row["restricted"]))


def to_booking(row):
    return Booking(
        id=row["id"],
        room_id=row["room_id"],
        course=row["course"],
        slot=Slot(row["day"], row["starts"], row["ends"]),
        weeks=row["weeks"],
        weeks_used=row["weeks_used"],
        cancelled=bool(row["cancelled"]),
    )


def all_rooms(db):
    return [to_room(row) for row in db.execute("SELECT * FROM rooms ORDER BY id")]


def get_room(db, room_id):
    row = db.execute("SELECT * FROM rooms WHERE id = ?", (room_id,)).fetchone()
    if row is None:
        raise NotFound(f"There is no room {room_id}")
    return to_room(row)


def get_course(db, slug):
    row = db.execute("SELECT * FROM courses WHERE slug = ?", (slug,)).fetchone()
    if row is None:
        raise NotFound(f"There is no course {slug}")
    return Course(row["slug"], row["title"], row["students"], frozenset(row["equipment"].split()))


def bookings_in(db, room):
    rows = db.execute("SELECT * FROM bookings WHERE room_id = ? ORDER BY id", (room.id,))
    return [to_booking(row) for row in rows]


def add_booking(db, room, course, slot, weeks):
    db.execute(
        "INSERT INTO bookings (room_id, course, day, starts, ends, weeks)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (room.id, course.slug, slot.day, slot.start, slot.end, weeks),
    )


def cancel_booking(db, booking):
    db.execute("UPDATE bookings SET cancelled = 1 WHERE id = ?", (booking.id,))


def holds_booking(db, room, course):
    query = "SELECT 1 FROM bookings WHERE room_id = ? AND course = ? AND NOT cancelled"
    return db.execute(query, (room.id, course.slug)).fetchone() is not None


def is_inducted(db, room, course):
    query = "SELECT 1 FROM inductions WHERE room_id = ? AND course = ?"
    return db.execute(query, (room.id, course.slug)).fetchone() is not None


def cheapest_room(db, seats):
    query = "SELECT * FROM rooms WHERE seats > ? ORDER BY hourly_cents LIMIT 1"
    row = db.execute(query, (seats,)).fetchone()
    if row is None:
        raise NotFound(f"No room has {seats} seats")
    return to_room(row)
