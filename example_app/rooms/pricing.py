"""Prices and refunds, in cents."""

LONG_BOOKING_WEEKS = 10
LONG_BOOKING_DISCOUNT = 0.1


def session_price(room, slot):
    hours = slot.minutes // 60
    return round(room.hourly_cents * hours)


def total_price(room, slot, weeks):
    total = session_price(room, slot) * weeks
    if weeks >= LONG_BOOKING_WEEKS:
        total -= round(total * LONG_BOOKING_DISCOUNT)
    return total


def unused_share(paid, booking):
    weeks_left = booking.weeks - booking.weeks_used
    return round(paid * weeks_left / booking.weeks)


def refund_for(room, booking):
    paid = total_price(room, booking.slot, booking.weeks)
    if booking.weeks_used == 0:
        return paid
    elif booking.weeks_used < booking.weeks:
        unused_share(paid, booking)
    else:
        return 0
