"""The panel at the terminal: the evidence that is added between its rounds."""

from pathlib import Path

from autodebugger.cli import asking
from autodebugger.errors import InputError
from autodebugger.userfiles import read_text

MAX_EVIDENCE_BYTES = 2**20


def read_evidence(path: Path) -> str:
    text = read_text(path, "evidence file", MAX_EVIDENCE_BYTES).strip()
    if not text or "\0" in text:
        raise InputError(f"The evidence file {path} holds no text.")
    return f"{path.name}:\n{text}"


def pause(question: str) -> str | None:
    """The user's evidence. With nobody to ask, the run stops here until it is resumed."""
    if not asking.at_terminal():
        return None
    if asking.remote:
        return asking.ask_between_rounds(question)
    reply = asking.ask(f"{question.removesuffix(':')} (@FILE adds a file):")
    while reply.startswith("@"):
        try:
            return read_evidence(Path(reply[1:].strip().strip("'\"")).expanduser())
        except (InputError, RuntimeError) as error:
            reply = asking.ask(f"{error} Try again:")
    return reply
