from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from autodebugger.incident.times import Clock, Window, read_moment
from autodebugger.support.errors import InputError

NOON = datetime(2026, 3, 14, 12, 0, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("now", 0), ("15m", -900), ("1h30m", -5400), ("2 hours ago", -7200), ("now-1d", -86400),
     ("11:00", -3605), ("13:00", -82805), ("2026-03-14", -43205), ("2026-03-14T13:00:05+01:00", 0)],
)  # fmt: skip
def test_a_moment_is_an_age_a_time_of_day_or_a_timestamp(text, expected):
    assert read_moment(text, Clock(UTC, anchor=NOON)) == NOON + expected


@pytest.mark.parametrize(
    "text", ["soon", "15", "2026-13-45", "$onset", "1" * 5000, "1ms" * 33 + "?", "1e999"]
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError, match="is not a time"):
        read_moment(text, Clock(UTC))


def test_a_window_that_ends_before_it_starts_is_refused():
    with pytest.raises(InputError, match="is after until"):
        Window(NOON, NOON - 1)


def test_a_time_with_no_zone_is_in_the_configured_one_in_winter_and_summer():
    clock = Clock(ZoneInfo("Europe/Paris"))

    assert clock.read("2026-03-14 13:00:05") == NOON
    assert clock.read("2026-04-14 14:00:05") == NOON + 31 * 86400


def test_a_december_line_of_a_january_file_is_of_the_year_before():
    clock = Clock(UTC, anchor=datetime(2027, 1, 2, tzinfo=UTC).timestamp())

    assert clock.read("Dec 31 23:00:00") == datetime(2026, 12, 31, 23, tzinfo=UTC).timestamp()


def test_a_date_that_can_be_read_two_ways_is_never_guessed_in_silence():
    guessing, told, taught = Clock(UTC, anchor=NOON), Clock(UTC, False), Clock(UTC)
    taught.read("03/14/2026 12:00")

    assert guessing.read("11/03/2026 12:00:05") == NOON - 3 * 86400
    assert "day first" in guessing.notes.pop()
    for clock in (told, taught):
        assert clock.read("03/11/2026 12:00:05") == NOON - 3 * 86400
        assert not clock.notes


def test_a_guess_is_never_a_date_to_come_and_yields_to_a_date_that_has_one_reading():
    clock = Clock(UTC, anchor=NOON)

    assert clock.read("03/04/2026 12:00:05") == NOON - 10 * 86400
    assert Clock(UTC, anchor=NOON + 18 * 86400).read("03/04/2026 12:00:05") == NOON - 10 * 86400
    clock.read("13/02/2026 12:00:05")
    assert clock.read("11/03/2026 12:00:05") == NOON - 3 * 86400


def test_a_person_who_gives_such_a_date_is_asked_for_the_order():
    with pytest.raises(InputError, match="AD_DATE_ORDER"):
        read_moment("03/04/2026 10:00", Clock(UTC, anchor=NOON))
