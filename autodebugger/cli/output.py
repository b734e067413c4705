"""Printing. Text from services, repos and models is shown as text, and steers no terminal."""

import json
import re
from typing import Any

from rich.console import Console

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Spell out control characters, apart from tab and newline."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def terminal(*, stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))
