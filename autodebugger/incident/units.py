"""Times and quantities as a person would say them."""

from datetime import UTC, datetime


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%H:%M:%S} UTC"


def duration(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 1)):
        if abs(seconds) >= size * least:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds * 1000)} ms"


def quantity(value: float, unit: str) -> str:
    if unit == "seconds":
        return duration(value)
    if unit == "ratio":
        return f"{_figure(value * 100)}%"
    if unit == "bytes":
        for name, size in (("GB", 2**30), ("MB", 2**20), ("kB", 2**10)):
            if abs(value) >= size:
                return f"{_figure(value / size)} {name}"
    return f"{_figure(value)} {unit}".strip()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"
