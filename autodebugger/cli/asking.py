"""Questions for a person at a terminal, or at the web page. With neither, none is asked."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Literal

from autodebugger.plaintext import plain

if TYPE_CHECKING:
    from autodebugger.cli.remote import Remote

Kind = Literal["approval", "question", "pause"]

remote: "Remote | None" = None
"""The web page, when that is where the person is."""

pauses: list[Callable[[], AbstractContextManager[object]]] = []
"""What draws on the terminal puts here the way to hold it still during a question."""


def at_terminal() -> bool:
    return remote is not None or all(
        stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr)
    )


def ask(question: str) -> str:
    """Read one line. The end of input is an empty answer."""
    if remote:
        return remote.ask("question", question)
    with _terminal_held():
        print(f"{plain(question)} ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line.endswith("\n"):
            print(file=sys.stderr)
    return line.strip()


def ask_between_rounds(question: str) -> str:
    """Like `ask`, but the web page lets it pass unless its person has pressed Pause."""
    return remote.ask("pause", question) if remote else ask(question)


def confirm(question: str) -> bool:
    """Only a yes is a yes."""
    if remote:
        return remote.ask("approval", question) == "yes"
    while (answer := ask(f"{question} [y/N]").lower()) not in ("y", "yes", "n", "no", ""):
        question = "Please answer y or n."
    return answer.startswith("y")


@contextmanager
def _terminal_held() -> Iterator[None]:
    with ExitStack() as stack:
        for pause in pauses:
            stack.enter_context(pause())
        yield
