"""Markdown in which foreign text stays text: no tag, link, image or heading of its own."""

import re
from collections.abc import Iterable, Sequence

from autodebugger.support.plaintext import one_line, plain

_SPECIAL = re.compile(
    r"[\\`*\[\]<>&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)"
)
_QUOTED = re.compile(r"(?<!`)`([^`]+)`(?!`)")


def prose(text: str) -> str:
    """One line of text. What it puts in backticks is shown as code."""
    parts = _QUOTED.split(one_line(text))
    return "".join(code(part) if n % 2 else _escaped(part) for n, part in enumerate(parts))


def code(text: str) -> str:
    if not (line := one_line(text)):
        return ""
    ticks = _fence(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str, language: str = "") -> str:
    ticks = _fence(text, 3)
    return f"{ticks}{language}\n{plain(text).rstrip()}\n{ticks}"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of cells that are Markdown already; empty when there are no rows."""
    body = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        # A full stop after a number only means something where it would start a list.
        after_number = match[0] in ".)" and text[match.start() - 1].isdigit()
        harmless = after_number and not text[: match.start()].isdigit()
        return match[0] if harmless else f"\\{match[0]}"

    return _SPECIAL.sub(escape, text)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
