"""What a console command is, and what it works with."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

from rich.console import Console

from autodebugger.console.progress import watching
from autodebugger.journal.agent_names import USER
from autodebugger.journal.findings import Findings
from autodebugger.session.debug_session import DebugSession
from autodebugger.tools.dispatch import dispatch


@dataclass(frozen=True)
class PromptContext:
    """`typed` is the event of the line that is being carried out."""

    session: DebugSession
    console: Console
    typed: str

    @property
    def found(self) -> Findings:
        return Findings.of(self.session.run.journal.events)

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Dispatch a tool with the arguments that were given, and return its redacted answer."""
        given = {name: value for name, value in arguments.items() if value is not None}
        with watching(self.console, self.session.run.journal, brief=True):
            return dispatch(self.session, tool, given, agent=USER, parents=[self.typed]).output


class Takes(Flag):
    """What completion offers after a command's name."""

    NOTHING = 0
    LINE = auto()
    SYMBOL = auto()
    FILE = auto()
    PATH = auto()


@dataclass(frozen=True)
class PromptCommand:
    """`act` gets the context, and the named groups of `pattern` from the rest of the line."""

    act: Callable[..., None]
    usage: str
    pattern: re.Pattern[str]
    takes: Takes

    @property
    def summary(self) -> str:
        return " ".join((self.act.__doc__ or "").split())


def command(
    act: Callable[..., None], usage: str = "", pattern: str = "", takes: Takes = Takes.NOTHING
) -> PromptCommand:
    return PromptCommand(act, usage, re.compile(pattern, re.DOTALL), takes)
