"""The engine on `sys.settrace`."""

from __future__ import annotations

import dis
import sys
from types import FrameType
from typing import Any

from . import thread_tracing
from .frame_engine import FrameEngine, Watch

_GENERATORS = 0x20 | 0x80 | 0x200
_RETURNS = {dis.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}
_YIELDS = {dis.opmap.get(name) for name in ("YIELD_VALUE", "RESUME")}


class SettraceEngine(FrameEngine):
    """Any version. It slows every call in the process while one of its probes is set."""

    name = "settrace"

    def __init__(self) -> None:
        super().__init__()
        self._tracer = self._on_call
        self._tracing = False

    def _start(self) -> str:
        self._tracing = True
        obstacle = thread_tracing.trace_all(self._tracer)
        self._tracing = not obstacle
        return obstacle

    def _listen(self, before: dict[int, Watch]) -> None:
        """Reach the frames that are running already, such as a worker's endless loop."""
        frame: FrameType | None
        for frame in sys._current_frames().values():
            while frame is not None:
                if id(frame.f_code) in self._watches and frame.f_trace is None:
                    frame.f_trace = _FrameTracer(self)
                frame = frame.f_back

    def _stop(self) -> None:
        self._tracing = False
        thread_tracing.trace_no_new(self._tracer)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        watch = self._watches.get(id(frame.f_code))
        if watch is None:
            if not self._tracing and sys.gettrace() is self._tracer:
                sys.settrace(None)
            return None
        try:
            if _is_starting(frame):
                self._enter(watch, frame)
            return frame.f_trace or _FrameTracer(self)
        except Exception:
            return None


class _FrameTracer:
    """`settrace` reports a yield, a return and an unwinding alike, so this tells them apart."""

    def __init__(self, engine: SettraceEngine) -> None:
        self._engine = engine
        self._error: BaseException | None = None
        self._thrown_at = -1

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        try:
            if watch := self._engine._watches.get(id(frame.f_code)):
                self._follow(watch, frame, event, argument)
        except Exception:
            return self
        return self

    def _follow(self, watch: Watch, frame: FrameType, event: str, argument: Any) -> None:
        if event == "line":
            self._thrown_at = -1
            self._engine._line(watch, frame, frame.f_lineno)
        elif event == "exception":
            if any(id(frame) in probe.calls for probe in watch.calls):
                self._error, self._thrown_at = argument[1], frame.f_lasti
        elif event == "return" and watch.calls:
            returned = frame.f_code.co_code[frame.f_lasti] in _RETURNS
            if returned or self._thrown_at == frame.f_lasti or not _is_yielding(frame):
                error, self._error = None if returned else self._error, None
                self._engine._leave(watch, frame, argument, error)


def _is_starting(frame: FrameType) -> bool:
    if not frame.f_code.co_flags & _GENERATORS or frame.f_lasti < 0:
        return True
    operation, where = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return operation == dis.opmap.get("RESUME") and not where & 3


def _is_yielding(frame: FrameType) -> bool:
    operations = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 4 : 2]
    # Before 3.11, a frame that waits in `yield from` or `await` steps back to run it again.
    waits = operations[-1] == dis.opmap.get("YIELD_FROM")
    return bool(frame.f_code.co_flags & _GENERATORS) and (operations[0] in _YIELDS or waits)
