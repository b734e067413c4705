"""Finds out which of the repo's functions and lines a trial runs."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from .. import weaver

_real_path = lru_cache(None)(os.path.realpath)


class Watcher:
    """Counts lines apart for the import and for each request. It never stops: it is in a fork."""

    def __init__(self, repo: str, only: str) -> None:
        """`only` is how the paths of the files to watch begin, inside the repo."""
        self._repo = repo
        self._only = os.path.join(repo, only)
        self._phases: list[Counter[tuple[CodeType, int]]] = [Counter()]
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def next_request(self) -> None:
        self._phases.append(Counter())

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not _real_path(frame.f_code.co_filename).startswith(self._only):
            return None
        self._phases[-1][frame.f_code, 0] += 1
        return self._on_line if len(self._phases) > 1 else None

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self._phases[-1][frame.f_code, frame.f_lineno] += 1
        return self._on_line

    def report(self) -> dict[str, Any]:
        """`ran`: by file and first line, whether a function ran in a request, or only at import.

        `steady`: by file, the lines that the last two requests ran equally often.
        `covered`: by function name, how many of its lines any request ran.
        """
        sys.settrace(None)
        names = {os.path.join(self._repo, n): n for n in weaver.loaded_modules(self._repo)}
        ran: dict[str, dict[int, bool]] = {name: {} for name in names.values()}
        steady: dict[str, list[int]] = {name: [] for name in names.values()}
        for number, phase in enumerate(self._phases):
            for (code, line), count in list(phase.items()):
                if name := names.get(_real_path(code.co_filename)):
                    ran[name][code.co_firstlineno] = number > 0
                    if phase is self._phases[-1] and self._phases[-2][code, line] == count:
                        steady[name].append(line)
        lines = {(code.co_name, line) for phase in self._phases[1:] for code, line in phase if line}
        return {"ran": ran, "steady": steady, "covered": Counter(name for name, _ in lines)}
