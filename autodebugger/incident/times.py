"""Timestamps as logs, exports and people write them. Times are seconds since 1970."""

import math
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self
from zoneinfo import ZoneInfo

from dateutil import parser

from autodebugger.settings import Settings
from autodebugger.support.errors import InputError

_EARLIEST, _LATEST = 631_152_000, 7_258_118_400
"""1990 and 2200. Outside them, a number or a date is something other than the time of an event."""
_DEFAULT_SPAN = 3600
_DAY = 86400

_ZONES = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2,
    "EET": 2, "EEST": 3, "MSK": 3, "IST": 5.5, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10,
    "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5,
    "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
_SHARED_ZONES = ("IST", "CST", "BST")
_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_MONTH_NUMBERS = {name: f"{n:02}" for n, name in enumerate(_MONTHS.split("|"), 1)}
_MONTH = rf"(?ai:(?:{_MONTHS})[a-z]{{0,6}})"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_ZONE = rf"(?: ?(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?\b(?: UTC\b)?| ?(?:{'|'.join(_ZONES)})\b)?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?(?: ?(?:[AP]M|[ap]m)\b)?{_ZONE}"

STAMP = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:[T_\t]|,? {{1,2}}| - ){_TIME}"
    rf"|{_WEEKDAY}\d\d?[/ -]{_MONTH}[/ -]\d\d(?:\d\d)?(?::|,? ){_TIME}"
    rf"|{_WEEKDAY}{_MONTH} {{1,2}}\d\d?,?(?: \d{{4}}(?:,| @| at)?)? {_TIME}(?: 20\d\d\b)?"
    rf"|\d\d?[/.-]\d\d?[/.-]\d\d(?:\d\d)?,? {_TIME}"
    rf"|20\d{{6}}T\d{{6}}(?:\.\d+)?{_ZONE})"
)
"""A regular expression for a date with a time."""
BARE_STAMP = r"(?:1\d{9}(?:\.\d{1,9}|\d{3}|\d{6}|\d{9})?\b|\d\d:\d\d:\d\d(?:[.,]\d{1,9})?\b)"
"""And for a count since 1970 or a time of day, which are timestamps only at the start of a line."""

_NUMBER = re.compile(r"\d{9,19}(?:\.\d+)?|\d(?:\.\d+)?[eE]\+?\d\d?")
_APACHE = re.compile(rf"(\d\d)/((?ai:{_MONTHS}))/(\d{{4}})[: ](.+)")
_SECONDS = re.compile(r"(?<=\d:\d\d):([0-5]\d(?:[.,]\d+)?)")
_BETWEEN = re.compile(r"_| [@-] |(?<=\d), ?(?=\d\d?:)")
_REMEMBERED = 1000
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2\d\d(?:\d\d)?")
_ORDER = "To decide it, set AD_DATE_ORDER to dmy or mdy."
_TIME_OF_DAY = re.compile(_TIME)
_NAMED_OFFSET = re.compile(r"(?:UTC|GMT)(?=[+-]\d)|(?<=[+-]\d{4}) UTC")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|w)(?:ec(?:ond)?|in(?:ute)?|our|r|ay|eek)?s? ?"
_AGE = re.compile(rf"(?:now ?- ?|-)?(?:{_AMOUNT}){{1,4}}(?:ago)?")


@dataclass
class Clock:
    """Reads the timestamps of one source, and notes what it had to assume."""

    zone: tzinfo | None = None
    """Of times that name none. `None` is this machine's."""
    day_first: bool | None = None
    anchor: float = field(default_factory=time.time)
    """When the source was last written, which gives a missing year or date."""
    notes: set[str] = field(default_factory=set)
    guessed: bool = False
    """Whether `day_first` is only the likelier order."""
    _minutes: dict[object, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        zone = ZoneInfo(settings.log_timezone) if settings.log_timezone else None
        return cls(zone, settings.date_order == "dmy" if settings.date_order else None)

    def read(self, value: object) -> float | None:
        try:
            if isinstance(value, str):
                seconds = self._text(value.strip())
            elif isinstance(value, int | float):
                seconds = _epoch(value)
            else:
                return None
        except (ValueError, ArithmeticError, OSError):
            return None
        return seconds if _EARLIEST < seconds < _LATEST else None

    def learn(self, text: str) -> None:
        """Take the order of day and month from a date such as 25/12, which can have only one."""
        if (self.day_first is None or self.guessed) and (date := _DAY_AND_MONTH.match(text)):
            if date[2] == "." or int(date[1]) > 12:
                self.day_first, self.guessed = True, False
            elif int(date[3]) > 12:
                self.day_first, self.guessed = False, False

    def _text(self, text: str) -> float:
        if _NUMBER.fullmatch(text):
            return _epoch(float(text))
        if apache := _APACHE.fullmatch(text):
            text = f"{apache[3]}-{_MONTH_NUMBERS[apache[2].title()]}-{apache[1]}T{apache[4]}"
        try:
            return self._seconds(datetime.fromisoformat(text))
        except ValueError:
            if not 4 <= len(text) <= 64 or not re.search(r"\d:\d|\d[/.-]\d+[/.-]\d|\d{4}", text):
                raise
        # The loose parser is slow, and a log has many lines in each minute.
        seconds, minute = _SECONDS.search(text), _SECONDS.sub(":00", text, count=1)
        if (key := (minute, self.day_first)) not in self._minutes:
            if len(self._minutes) >= _REMEMBERED:
                self._minutes.clear()
            self._minutes[key] = self._loosely(_NAMED_OFFSET.sub("", _BETWEEN.sub(" ", minute)))
        return self._minutes[key] + (float(seconds[1].replace(",", ".")) if seconds else 0)

    def _loosely(self, text: str) -> float:
        today = datetime.fromtimestamp(self.anchor, self.zone).replace(
            hour=0, minute=0, second=0, microsecond=0, tzinfo=None
        )

        def parse(day_first: bool, default: datetime = today) -> float:
            moment = parser.parse(text, default=default, dayfirst=day_first, tzinfos=self._offset)
            return self._seconds(moment)

        if date := _DAY_AND_MONTH.match(text):
            self.learn(text)
            if self.day_first is None and int(date[1]) != int(date[3]):
                ages = {first: self.anchor + _DAY - parse(first) for first in (False, True)}
                self.day_first = min(ages, key=lambda first: (ages[first] < 0, abs(ages[first])))
                self.guessed = True
                self.notes.add(
                    f"The date {date[0]} can be read in two ways, and was read "
                    f"{'day' if self.day_first else 'month'} first, which suits the file's own "
                    f"date. {_ORDER}"
                )
            return parse(bool(self.day_first))
        if not re.search(r"\d:\d|[A-Za-z]{3}|\d([/.-])\d+\1\d", text):
            raise ValueError(text)
        seconds = parse(False)
        if _TIME_OF_DAY.fullmatch(text):
            return seconds - _DAY if seconds > self.anchor + 60 else seconds
        if seconds > self.anchor + _DAY:
            return parse(False, today.replace(year=today.year - 1, day=1))
        return seconds

    def _offset(self, name: str | None, offset: int | None) -> int | None:
        if offset is not None or name is None:
            return offset
        here = datetime.fromtimestamp(self.anchor, UTC).astimezone(self.zone)
        if name == here.tzname():
            return int((here.utcoffset() or timedelta()).total_seconds())
        if name not in _ZONES:
            self.notes.add(f"The time zone {name} is not known; log_timezone was used for it.")
            return None
        if name in _SHARED_ZONES:
            self.notes.add(f"{name} was read as UTC{_ZONES[name]:+g}; log_timezone decides it.")
        return int(_ZONES[name] * 3600)

    def _seconds(self, moment: datetime) -> float:
        if self.zone and not moment.tzinfo:
            moment = moment.replace(tzinfo=self.zone)
        return moment.timestamp()


@dataclass(frozen=True)
class Window:
    """A stretch of time, with both its ends. Either may be open."""

    since: float = -math.inf
    until: float = math.inf

    def __post_init__(self) -> None:
        if self.since > self.until:
            raise InputError(
                f"since ({shown(self.since)}) is after until ({shown(self.until)}).", "Swap them."
            )

    def __str__(self) -> str:
        return f"from {shown(self.since)} to {shown(self.until)}"

    def __contains__(self, seconds: float) -> bool:
        return self.since <= seconds <= self.until

    @property
    def is_open(self) -> bool:
        return math.isinf(self.since) and math.isinf(self.until)

    def closed(self) -> "Window":
        """For a server, which cannot be read whole: up to now, and an hour long."""
        until = max(time.time(), self.since) if math.isinf(self.until) else self.until
        return Window(until - _DEFAULT_SPAN if math.isinf(self.since) else self.since, until)


def read_moment(text: str, clock: Clock) -> float:
    """A time that a person gave: a timestamp, a time of day, an age such as `15m`, or `now`."""
    lowered = text.strip().lower()[:100]
    if lowered == "now":
        return clock.anchor
    if _AGE.fullmatch(lowered):
        age = sum(float(n) * _UNITS[unit] for n, unit in re.findall(_AMOUNT, lowered))
        return max(clock.anchor - age, _EARLIEST)
    if (seconds := clock.read(text)) is None:
        raise InputError(
            f"{text[:80]!r} is not a time.",
            "Give one such as 2026-03-01T14:00:00Z or 14:00, or an age such as 15m.",
        )
    if clock.guessed:
        raise InputError(f"{text!r} can be read day first or month first.", _ORDER)
    return seconds


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def shown(when: float | datetime) -> str:
    return f"{when if isinstance(when, datetime) else utc(when):%Y-%m-%d %H:%M:%S} UTC"


def _epoch(number: float) -> float:
    """From seconds, or from milli-, micro- or nanoseconds."""
    for scale in (1, 1e3, 1e6):
        if number < _LATEST * scale:
            return number / scale
    return number / 1e9
