"""Making and cancelling bookings."""

from rooms import pricing, store
from rooms.errors import Conflict, Refusal
from rooms.models import Cancellation


class Timetable:
    """One room's week."""

    def __init__(self, db, room):
        self.db = db
        self.room = room
        self.bookings = store.bookings_in(db, room)

    def clashes(self, slot):
        active = [booking for booking in self.bookings if not booking.cancelled]
        return [booking for booking in active if slot.overlaps(booking.slot)]

    def book(self, course, slot, weeks):
        if course.students > self.room.seats:
            raise Refusal(f"{self.room.id} has only {self.room.seats} seats")
        clashes = self.clashes(slot)
        if clashes:
            raise Conflict(f"{self.room.id} is taken on {clashes[0].slot.label()}")
        store.add_booking(self.db, self.room, course, slot, weeks)
        return pricing.total_price(self.room, slot, weeks)

    def unbook(self, course):
        cancellations = []
        for booking in self.bookings:
            if booking.course != course.slug:
                continue
            refund = pricing.refund_for(self.room, booking)
            store.cancel_booking(self.db, booking)
            cancellations.append(Cancellation(booking, refund))
        return cancellations
