"""The engine on `sys.monitoring`."""

from __future__ import annotations

import sys
from types import CodeType, FrameType
from typing import Any

from .frame_engine import FrameEngine, Watch, shares_its_locals
from .snapshot import Variables


class MonitoringEngine(FrameEngine):
    """Python 3.12 and newer. Only the probed functions are slowed, and other tools are not met."""

    name = "monitoring"

    def __init__(self) -> None:
        super().__init__()
        self._monitoring: Any = getattr(sys, "monitoring", None)
        self._tool = -1

    def _callbacks(self) -> dict[int, Any]:
        events = self._monitoring.events
        return {
            events.LINE: self._on_line,
            events.PY_START: self._on_start,
            events.PY_RETURN: self._on_return,
            events.PY_UNWIND: self._on_unwind,
        }

    def _start(self) -> str:
        if self._monitoring is None:
            return "sys.monitoring needs Python 3.12 or newer. Choose settrace."
        if self._tool < 0:
            # The other ids are set aside for debuggers, coverage, profilers and optimisers.
            free = [tool for tool in (4, 3) if self._monitoring.get_tool(tool) is None]
            if not free:
                return "Other tools hold the free ids of sys.monitoring. Choose settrace."
            self._tool = free[0]
            self._monitoring.use_tool_id(self._tool, "autodebugger")
            for event, callback in self._callbacks().items():
                self._monitoring.register_callback(self._tool, event, callback)
        return ""

    def _listen(self, before: dict[int, Watch]) -> None:
        monitoring, watches = self._monitoring, self._watches
        events = monitoring.events
        for key in before.keys() - watches.keys():
            monitoring.set_local_events(self._tool, before[key].code, 0)
        for watch in watches.values():
            wanted = events.LINE if watch.lines else 0
            wanted |= events.PY_START | events.PY_RETURN if watch.calls else 0
            monitoring.set_local_events(self._tool, watch.code, wanted)
        # Unwinding can only be watched for the whole process.
        unwinding = any(watch.calls for watch in watches.values())
        monitoring.set_events(self._tool, events.PY_UNWIND if unwinding else 0)

    def _stop(self) -> None:
        for event in self._callbacks():
            self._monitoring.register_callback(self._tool, event, None)
        self._monitoring.free_tool_id(self._tool)
        self._tool = -1

    def _variables(self, frame: FrameType) -> Variables:
        variables = super()._variables(frame)
        if sys.version_info < (3, 13) and not shares_its_locals(frame.f_code):
            # It is a copy, which would keep alive whatever the function deletes from here on.
            frame.f_locals.clear()
        return variables

    def _on_line(self, code: CodeType, line: int) -> None:
        if (watch := self._watches.get(id(code))) and line in watch.lines:
            self._tell(self._line, watch, line)

    def _on_start(self, code: CodeType, _: int) -> None:
        if watch := self._watches.get(id(code)):
            self._tell(self._enter, watch)

    def _on_return(self, code: CodeType, _: int, result: Any) -> None:
        if watch := self._watches.get(id(code)):
            self._tell(self._leave, watch, result, None)

    def _on_unwind(self, code: CodeType, _: int, error: BaseException) -> None:
        if watch := self._watches.get(id(code)):
            self._tell(self._leave, watch, None, error)

    def _tell(self, event: Any, watch: Watch, *details: Any) -> None:
        try:
            event(watch, sys._getframe(2), *details)
        except Exception:
            return
