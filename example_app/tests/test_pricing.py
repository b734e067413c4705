from rooms.models import Booking, Room
from rooms.pricing import refund_for, total_price, unused_share
from rooms.slots import Slot

ROOM = Room("A-1", seats=10, hourly_cents=1000, equipment=frozenset(), restricted=False)
TWO_HOURS = Slot("mon", 540, 660)


def booking(weeks, weeks_used):
    return Booking(1, ROOM.id, "art", TWO_HOURS, weeks, weeks_used, cancelled=False)


def test_ten_weeks_earn_a_discount():
    assert total_price(ROOM, TWO_HOURS, 8) == 16000
    assert total_price(ROOM, TWO_HOURS, 10) == 18000


def test_a_booking_that_has_not_begun_is_refunded_in_full():
    assert refund_for(ROOM, booking(4, 0)) == 8000


def test_a_finished_booking_is_not_refunded():
    assert refund_for(ROOM, booking(4, 4)) == 0


def test_the_unused_share_counts_the_weeks_left():
    assert unused_share(8000, booking(4, 1)) == 6000
