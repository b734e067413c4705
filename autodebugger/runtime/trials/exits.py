"""Finds out how the calls end that one statement makes into code outside the repo."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from types import FrameType
from typing import Any

from .watching import real_path


class Exits:
    """It never stops by itself: it is in a fork."""

    def __init__(self, repo: str, file: str, first: int, last: int) -> None:
        self._repo = os.path.join(repo, "")
        self._path = os.path.join(repo, file)
        self._lines = range(first, last + 1)
        self._made: Counter[str] = Counter()
        self._raised: Counter[str] = Counter()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        frame.f_trace_lines = False
        if real_path(frame.f_code.co_filename) == self._path:
            return self._on_event
        # A coroutine is called again at each resumption, and is then known by its tracer.
        if frame.f_trace is None and frame.f_back and (name := self._exit(frame.f_back, frame)):
            self._made[name] += 1
            return self._on_event
        return None

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        inner = event == "exception" and argument[2] and argument[2].tb_next
        if inner and (name := self._exit(frame, inner.tb_frame)):
            self._raised[name] += 1
        return self._on_event

    def _exit(self, caller: FrameType, called: FrameType) -> str:
        """The called function, if this is a call from the statement that leaves the repo."""
        if real_path(caller.f_code.co_filename) != self._path or caller.f_lineno not in self._lines:
            return ""
        path = real_path(called.f_code.co_filename)
        return "" if path.startswith(self._repo) else f"{path}:{called.f_code.co_firstlineno}"

    def report(self) -> dict[str, Any]:
        """The called functions that returned at least once, and those that never did."""
        sys.settrace(None)
        returned = self._made - self._raised
        return {"exits": {name: name in returned for name in list(self._made)}}
