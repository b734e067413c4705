"""Printing. Text from services, repos and models is shown as text, and steers no terminal."""

import json
from typing import Any

from rich.console import Console

from autodebugger.plaintext import plain

__all__ = ["plain", "print_json", "terminal"]


def terminal(*, stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))
