import pytest

from rooms.errors import Refusal
from rooms.slots import parse_slot


def test_a_slot_reads_back_as_it_was_written():
    assert parse_slot("mon", "09:05", "10:30").label() == "mon 09:05-10:30"


@pytest.mark.parametrize(
    "slot", [("sun", "09:00", "10:00"), ("mon", "nine", "10:00"), ("mon", "10:00", "10:00")]
)
def test_a_wrong_slot_is_refused(slot):
    with pytest.raises(Refusal):
        parse_slot(*slot)


def test_slots_overlap_when_they_share_time_on_one_day():
    morning = parse_slot("mon", "09:00", "11:00")
    assert morning.overlaps(parse_slot("mon", "10:00", "12:00"))
    assert not morning.overlaps(parse_slot("mon", "13:00", "14:00"))
    assert not morning.overlaps(parse_slot("tue", "10:00", "12:00"))
