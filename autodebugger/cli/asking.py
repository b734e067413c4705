"""Questions for a person at a terminal. With no terminal, none is asked."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from autodebugger.plaintext import plain

pauses: list[Callable[[], AbstractContextManager[object]]] = []
"""What draws on the terminal puts here the way to hold it still during a question."""


def at_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def ask(question: str) -> str:
    """Read one line. The end of input is an empty answer."""
    with _terminal_held():
        print(f"{plain(question)} ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line.endswith("\n"):
            print(file=sys.stderr)
    return line.strip()


def confirm(question: str) -> bool:
    """Only a yes is a yes."""
    while (answer := ask(f"{question} [y/N]").lower()) not in ("y", "yes", "n", "no", ""):
        question = "Please answer y or n."
    return answer.startswith("y")


@contextmanager
def _terminal_held() -> Iterator[None]:
    with ExitStack() as stack:
        for pause in pauses:
            stack.enter_context(pause())
        yield
