"""What the user chose with the flags that `debug` and its kin share."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace

from autodebugger.cli import asking
from autodebugger.cli.asking import ask, at_terminal, confirm
from autodebugger.cli.options import Format, Mode
from autodebugger.errors import InputError
from autodebugger.service.replica import Loan
from autodebugger.settings import Settings
from autodebugger.tools.run import Permission, User

_LIMITS = ("max_steps", "max_tokens", "max_cost", "context_tokens")


@dataclass(frozen=True)
class Choices:
    commit: bool = False
    apply: bool = False
    push: bool = False
    yes: bool = False
    budget: float | None = None
    model: str | None = None
    specialists: bool | None = None
    mode: Mode | None = None
    calibrate: int | None = None
    panel: bool = False
    pause: bool = False
    bisect: str | None = None
    against: str | None = None
    repeat: int | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    context_tokens: int | None = None
    replica_env: tuple[tuple[str, str], ...] = ()
    replica_allow: tuple[str, ...] = ()
    allowed: frozenset[Permission] = frozenset()
    format: Format = Format.TEXT

    def __post_init__(self) -> None:
        if self.budget is not None and not 0 < self.budget < math.inf:
            raise InputError(
                f"--budget {self.budget:g} is no time to search in.", "Give seconds above 0."
            )
        for name in (*_LIMITS, "calibrate", "repeat"):
            if (limit := getattr(self, name)) is not None and not limit > 0:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {limit:g}.")
        Loan.of(self.replica_env, self.replica_allow)

    @property
    def asks(self) -> bool:
        """Whether there is a person to ask, who wants to be asked."""
        return not self.yes and self.mode is not Mode.AUTOMATED and at_terminal()

    @property
    def takes_follow_ups(self) -> bool:
        at_prompt = self.asks and self.format is not Format.JSON and sys.stdout.isatty()
        return at_prompt or asking.remote is not None

    def under(self, settings: Settings) -> "Choices":
        """With the mode of the settings, unless a flag gave one."""
        mode = self.mode or Mode(settings.mode)
        if mode is Mode.INTERACTIVE and not self.asks:
            raise InputError(
                "The interactive mode asks before each test, and there is nobody to ask.",
                "Run it at a terminal without --yes, or use --mode automated.",
            )
        return replace(self, mode=mode)

    def over(self, settings: Settings) -> Settings:
        """The settings, with those that a flag gave replaced."""
        given = {name: getattr(self, name) for name in ("specialists", *_LIMITS)}
        given["mode"] = self.mode and self.mode.value
        return settings.model_copy(update={k: v for k, v in given.items() if v is not None})

    def user(self) -> User:
        return User(
            confirm=confirm if self.asks else None,
            ask=ask if self.asks else None,
            via="web page" if asking.remote else "terminal",
            yes=self.yes,
            allowed=self.allowed | {"write"} if self.commit else self.allowed,
            replica_env=self.replica_env,
            replica_allow=self.replica_allow,
        )


def lent_variables(flags: Iterable[str]) -> tuple[tuple[str, str], ...]:
    pairs = [flag.partition("=") for flag in flags]
    if not all(name and mark for name, mark, _ in pairs):
        # The flag is not repeated here, since it may be a database URL with a password.
        raise InputError("--replica-env takes a name and a value.", "Write it as NAME=VALUE.")
    return tuple((name, value) for name, _, value in pairs)
