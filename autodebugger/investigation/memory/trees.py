"""Decision trees, and the common patterns that ship as such trees."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from pydantic import BaseModel

from autodebugger.investigation.markdown import prose


class Branch(BaseModel, frozen=True):
    """One of `yes` and `no` ends the search. The other answer leads to the next branch."""

    question: str
    check: str
    yes: str = ""
    no: str = ""


class Pattern(BaseModel, frozen=True):
    title: str
    cues: str
    first: str
    branches: tuple[Branch, ...]
    otherwise: str

    @property
    def markdown(self) -> str:
        return f"{prose(self.first)}\n\n{tree(self.branches, self.otherwise)}"


@cache
def patterns() -> dict[str, Pattern]:
    text = files(__package__).joinpath("patterns.toml").read_text(encoding="utf-8")
    return {name: Pattern(**data) for name, data in tomllib.loads(text).items()}


def patterns_in(words: str) -> tuple[str, ...]:
    """The names of the patterns that a description of a problem points to."""
    words = " ".join(words.replace("\u2019", "'").split())
    return tuple(
        name
        for name, pattern in patterns().items()
        if re.search(rf"\b(?:{pattern.cues})\b", words, re.IGNORECASE)
    )


def tree(branches: Sequence[Branch], otherwise: str) -> str:
    lines = []
    for number, branch in enumerate(branches, 1):
        onward = f"go to {number + 1}." if number < len(branches) else otherwise
        indent = " " * len(f"{number}. ")
        lines += [
            f"{number}. {prose(branch.question)} {prose(branch.check)}",
            f"{indent}- Yes: {prose(branch.yes or onward)}",
            f"{indent}- No: {prose(branch.no or onward)}",
        ]
    return "\n".join(lines)
