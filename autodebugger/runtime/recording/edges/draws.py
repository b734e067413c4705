"""What the request draws from `random`, so that a replica can have the same luck.

The generator's state would tell every later draw, and `secrets` and `os.urandom` make keys. None
of those is read.
"""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any

from .call_log import Call, CallLog, Scrub
from .hooks import Hooks, call_log

MAX_DRAWS = 100
"""Far fewer than it takes to work out the generator's state."""
_MAKES_A_SECRET = re.compile(
    r"secret|token|passw|pwd|otp|(?<![a-z])pin|key|nonce|salt|captcha|session"
    r"|(?<!de)(?<!en)(?<!status_)code",
    re.IGNORECASE,
)
_CALLERS = 3


def install(hooks: Hooks, random: dict[str, Any]) -> None:
    """Every function of the module draws through two methods of one hidden generator."""
    for namespace in (random, vars(random["_inst"])):
        for name in ("random", "getrandbits"):
            _replace(hooks, namespace, name, _Noting(getattr(random["_inst"], name)))


def _replace(hooks: Hooks, namespace: dict[str, Any], name: str, ours: _Noting) -> None:
    theirs = namespace.get(name)
    if theirs not in (None, ours.usual):  # Another tool's stands there.
        return

    def undo() -> None:
        if namespace.get(name) is ours:
            del namespace[name]
            namespace.update({name: theirs} if theirs else {})

    namespace[name] = ours
    hooks.on_removal(undo)


class _Noting:
    """No function, which would become a method in a class that is defined meanwhile."""

    def __init__(self, usual: Any) -> None:
        self.usual = usual

    def __call__(self, *bits: int) -> Any:
        value = self.usual(*bits)
        if (log := call_log()) is not None:
            draws = log.following[id(_Draws)] = log.following.get(id(_Draws)) or _Draws(log)
            draws.add(bits, value)
        return value

    def __reduce__(self) -> Any:
        return self.usual.__reduce__()


class _Draws(Call):
    """All of a recording's, as one entry of its log."""

    kind = "draws"

    def __init__(self, log: CallLog) -> None:
        super().__init__(log)
        self._draws: list[tuple[Any, Any, list[tuple[str, int, str]]]] = []

    def add(self, bits: tuple[int, ...], value: Any) -> None:
        if len(self._draws) < MAX_DRAWS:
            frame: Any = sys._getframe(2)
            callers: list[tuple[str, int, str]] = []
            while frame and len(callers) < _CALLERS:
                if frame.f_globals.get("__name__") != "random":
                    callers.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
                frame = frame.f_back
            self._draws.append((bits, value, callers))

    def fields(self, scrub: Scrub) -> dict[str, Any]:
        """Services do make codes and passwords with `random`. Those draws keep only their turn."""
        return {
            "draws": [
                [bits, None if _may_be_secret(callers) or sum(bits) > 64 else value]
                for bits, value, callers in self._draws
            ]
        }


def _may_be_secret(callers: list[tuple[str, int, str]]) -> bool:
    words = (f"{function} {linecache.getline(file, line or 0)}" for file, line, function in callers)
    return any(map(_MAKES_A_SECRET.search, words))
