"""The builtin through which an experiment acts on only some evaluations of its line."""

from __future__ import annotations

import builtins
import sys
from types import CodeType
from typing import Any

NAME = "__autodebugger_switch__"
_MAX_ROWS = 200
_UNKNOWN = "?"


class Switch:
    """True at the chosen evaluations, counted from 0. It notes how `conditions` stood at each."""

    def __init__(self, chosen: list[int] | None, conditions: list[CodeType]) -> None:
        self._chosen = None if chosen is None else set(chosen)
        self._conditions = conditions
        self._busy = False
        self.count = 0
        self.rows: list[tuple[bool, str]] = []
        vars(builtins)[NAME] = self

    def __call__(self) -> bool:
        if self._busy:
            return False
        on = self._chosen is None or self.count in self._chosen
        self.count += 1
        if self._conditions and (len(self.rows) < _MAX_ROWS or (on and self._chosen)):
            frame = sys._getframe(1)
            names = {**frame.f_globals, **frame.f_locals}
            self._busy = True
            try:
                self.rows.append((on, "".join(_truth(code, names) for code in self._conditions)))
            finally:
                self._busy = False
        return on


def _truth(condition: CodeType, names: dict[str, Any]) -> str:
    try:
        return "1" if eval(condition, names) else "0"
    except Exception:
        return _UNKNOWN
