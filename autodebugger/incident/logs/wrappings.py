"""Lines out of the wrapping that Docker, Kubernetes, Compose or syslog has put around them."""

import re
from collections.abc import Callable, Iterable, Iterator

from pydantic_core import from_json

from autodebugger.incident.logs.lines import MAX_LINE, Envelope, Line, looking_ahead
from autodebugger.incident.packing import plain_text
from autodebugger.incident.times import STAMP

_WRAPPINGS = tuple(
    map(
        re.compile,
        (
            r"(?P<time>\d{4}-\S{15,31}) (?P<stream>stdout|stderr) (?P<part>[PF])(?: |$)",
            r"(?:\[(?P<pod>pod/\S{1,200})\] )?"
            r"(?P<time>\d{4}-\S{14}\.\d{7,9}(?:Z|[+-]\S{5}))(?: |$)",
            r"\[(?P<pod>pod/\S{1,200})\] ",
            r"(?P<container>[a-z][\w.-]{0,80}[-_]\d{1,3}) +\|(?: |$)",
            rf"(?:<\d+>)?(?P<time>{STAMP}) (?P<host>[a-z\d][\w.-]{{0,80}}) "
            r"(?P<program>[\w./@-]{1,80})\[\d+\]:(?: |$)",
        ),
    )
)


def unwrapped(lines: Iterator[Line]) -> Iterator[Line]:
    sample, lines = looking_ahead(lines)
    if any(map(_docker, sample)):
        return _joined(lines, _docker)
    if wrapping := next((w for w in _WRAPPINGS if any(map(w.match, sample))), None):
        return _joined(lines, lambda text: _prefixed(wrapping, text))
    return lines


_Piece = tuple[str, Envelope, bool]
"""The text inside a wrapping, its envelope, and whether the line ends with it."""


def _docker(text: str) -> _Piece | None:
    try:
        record = from_json(text)
        inner, envelope = record["log"], (record["time"], {"stream": record["stream"]})
        return plain_text(inner.rstrip("\r\n")), envelope, inner.endswith("\n")
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _prefixed(wrapping: re.Pattern[str], text: str) -> _Piece | None:
    if not (match := wrapping.match(text)):
        return None
    labels = {name: value for name, value in match.groupdict().items() if value}
    stamp, ends = labels.pop("time", None), labels.pop("part", "F") == "F"
    return text[match.end() :], (stamp, labels), ends


def _joined(lines: Iterable[Line], unwrap: Callable[[str], _Piece | None]) -> Iterator[Line]:
    """Container runtimes split a long line into parts."""
    held, size = [], 0
    for number, text, outer in lines:
        inner, envelope, ends = unwrap(text) or (text, outer, True)
        held.append(inner)
        size += len(inner) + 1
        if ends or size > MAX_LINE:
            yield number, "".join(held), envelope
            held, size = [], 0
    if held:
        yield number, "".join(held), envelope
