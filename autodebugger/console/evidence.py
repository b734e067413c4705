"""The evidence that a person adds between the panel's rounds, typed or as a file."""

import re
from pathlib import Path

from autodebugger.console import questions
from autodebugger.support.errors import InputError
from autodebugger.support.userfiles import read_text

MAX_EVIDENCE_BYTES = 2**20
_BINARY = re.compile(r"[\x01-\x08\x0e-\x1a]")


def read_evidence(path: Path) -> str:
    # A log that was cut short while it was open is padded with NULs.
    text = read_text(path, "evidence file", MAX_EVIDENCE_BYTES).replace("\0", "").strip()
    if len(_BINARY.findall(text)) >= len(text) / 20:
        raise InputError(f"The evidence file {path} holds no text.")
    return f"{path.name}:\n{text}"


def ask_for_evidence(question: str) -> str:
    reply = questions.ask(f"{question.removesuffix(':')} (@FILE adds a file):")
    while reply.startswith("@"):
        try:
            return read_evidence(Path(reply[1:].strip().strip("'\"")).expanduser())
        except (InputError, RuntimeError) as error:
            reply = questions.ask(f"{error} Try again:")
    return reply
