"""Printing. Text from services, repos and models is shown as text, and steers no terminal."""

import json
import sys
from typing import TYPE_CHECKING, Any

from autodebugger.plaintext import plain

if TYPE_CHECKING:
    from rich.console import Console


def terminal(*, stderr: bool = False) -> "Console":
    """A console that reads no markup in what it prints."""
    from rich.console import Console  # Commands that print only plain text or JSON do without.

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_text(text: str, *, stderr: bool = False) -> None:
    print(plain(text), file=sys.stderr if stderr else sys.stdout, flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))
