"""Text from services, repos and models stays text: it steers no terminal and no page."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Spell out control characters, apart from tab and newline."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, width: int | None = None) -> str:
    """`plain`, on one line of at most `width` characters."""
    line = re.sub(r"\s*\n\s*", " ", plain(text.replace("\r\n", "\n"))).replace("\t", " ").strip()
    return line if width is None or len(line) <= width else f"{line[: width - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
