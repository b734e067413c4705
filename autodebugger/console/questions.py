"""Questions for a person at a terminal, and the evidence that they add between rounds."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import plain
from autodebugger.support.userfiles import read_text

pauses: list[Callable[[], AbstractContextManager[object]]] = []
"""What draws on the terminal puts here the way to hold it still."""


def at_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def consent() -> Callable[[str], bool] | None:
    """The way to ask about a setting that came with the repo, if there is anybody to ask."""
    return confirm if at_terminal() else None


def ask(question: str) -> str:
    """Read one line. The end of input is an empty answer."""
    with held_still():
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
def held_still() -> Iterator[None]:
    with ExitStack() as stack:
        for pause in pauses:
            stack.enter_context(pause())
        yield


MAX_EVIDENCE_BYTES = 2**20
_BINARY = re.compile(r"[\x01-\x08\x0e-\x1a]")


def read_evidence(path: Path) -> str:
    # A log that was cut short while it was open is padded with NULs.
    text = read_text(path, "evidence file", MAX_EVIDENCE_BYTES).replace("\0", "").strip()
    if len(_BINARY.findall(text)) >= len(text) / 20:
        raise InputError(f"The evidence file {path} holds no text.")
    return f"{path.name}:\n{text}"


def ask_for_evidence(question: str) -> str:
    reply = ask(f"{question.removesuffix(':')} (@FILE adds a file):")
    while reply.startswith("@"):
        try:
            return read_evidence(Path(reply[1:].strip().strip("'\"")).expanduser())
        except (InputError, RuntimeError) as error:
            reply = ask(f"{error} Try again:")
    return reply
