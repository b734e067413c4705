"""The engines that need no source: `sys.monitoring`, and `sys.settrace`."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from . import imports, threads
from .places import Finder, Place, functions_from, functions_of
from .probe import ACTIVE, Probe
from .probe_file import ProbeError
from .snapshot import Draft, Variables

_GENERATORS = 0x20 | 0x80 | 0x200
_VARARGS, _VARKEYWORDS = 0x04, 0x08
_RETURNS = {dis.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}
_YIELDS = {dis.opmap.get(name) for name in ("YIELD_VALUE", "RESUME")}
_READS_ITS_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


class Watch:
    """The probes on one code object."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.lines: dict[int, list[Probe]] = {}
        self.calls: list[Probe] = []


class _FrameEngine:
    """Finds the code objects of each probe, and tells probes what their frames do."""

    name = ""

    def __init__(self) -> None:
        self._places: dict[Probe, Place] = {}
        self._code: dict[Probe, list[tuple[CodeType, int]]] = {}
        self._watches: dict[int, Watch] = {}

    def change(
        self, added: dict[Probe, Place], removed: list[Probe], finder: Finder
    ) -> dict[Probe, str]:
        for probe in removed:
            del self._places[probe], self._code[probe]
        if added and not self._places and (obstacle := self._start()):
            return dict.fromkeys(added, obstacle)
        for probe, place in added.items():
            self._code[probe], self._places[probe] = [], place
            if functions := finder.functions_in(place.path):
                self._bind(probe, (pair for f in functions for pair in functions_from(f)))
        imports.observers[self.name] = self._on_new_code
        self._publish()
        if not self._places:
            del imports.observers[self.name]
            self._stop()
        return {}

    def tick(self) -> None:
        """Nothing to do: a probe is installed the moment that its code is found."""

    def _on_new_code(self, path: str, module: CodeType) -> None:
        probes = [probe for probe, place in self._places.copy().items() if place.path == path]
        for probe in probes:
            self._bind(probe, functions_of(module))
        if probes:
            self._publish()

    def _bind(self, probe: Probe, functions: Iterable[tuple[str, CodeType]]) -> None:
        place = self._places[probe]
        named = list({id(code): (name, code) for name, code in functions}.values())
        try:
            if probe.spec.lines:
                found = [match for line in probe.spec.lines for match in _on_line(named, line)]
            else:
                found = [(name, code, 0) for name, code in named if name == place.function]
                if not found:
                    raise ProbeError(f"The code that is running has no function {place.function}.")
        except ProbeError as error:
            probe.switch_off("error", str(error))
            return
        name, code, line = found[0]
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
        later = {*code.co_varnames, *code.co_cellvars} - {*code.co_varnames[:count]}
        probe.bind(place.path, name, line or code.co_firstlineno, later)
        known = {(id(code), line) for code, line in self._code[probe]}
        self._code[probe] += [(c, line) for _, c, line in found if (id(c), line) not in known]
        if probe.state == "waiting":
            probe.state = "installed"

    def _publish(self) -> None:
        watches: dict[int, Watch] = {}
        for probe, found in self._code.copy().items():
            for code, line in found:
                watch = watches.setdefault(id(code), Watch(code))
                (watch.lines.setdefault(line, []) if line else watch.calls).append(probe)
        before, self._watches = self._watches, watches
        self._listen(before)

    def _start(self) -> str:
        """Take the interpreter's hook, or say what stands in the way."""
        raise NotImplementedError

    def _listen(self, before: dict[int, Watch]) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError

    def _variables(self, frame: FrameType) -> Variables:
        variables = frame.f_locals.items()
        return {n: v for n, v in variables if type(n) is str and not n.startswith((".", "__class"))}

    def _line(self, watch: Watch, frame: FrameType, line: int) -> None:
        for probe in watch.lines.get(line, ()):
            if probe.state in ACTIVE and (probe.condition or probe.admit()):
                probe.reach(frame, self._variables(frame), line, not probe.condition)

    def _enter(self, watch: Watch, frame: FrameType) -> None:
        for probe in watch.calls:
            probe.calls.pop(id(frame), None)
            if not probe.decides_at_entry:
                probe.follow(frame, Draft())
            elif probe.state in ACTIVE and (probe.condition or probe.admit()):
                probe.enter(frame, self._variables(frame), not probe.condition)

    def _leave(
        self, watch: Watch, frame: FrameType, result: Any, error: BaseException | None
    ) -> None:
        for probe in watch.calls:
            if draft := probe.calls.get(id(frame)):
                draft.result = result
                draft.raised(error)
                if probe.ending(frame):
                    probe.leave(frame, self._variables(frame))


def _on_line(named: list[tuple[str, CodeType]], line: int) -> list[tuple[str, CodeType, int]]:
    starts = [
        (start, name, code)
        for name, code in named
        if not code.co_name.startswith("<")
        for start in {start for _, start in dis.findlinestarts(code)}
        if start and (start != code.co_firstlineno or sys.version_info < (3, 11))
    ]
    if found := [(name, code, line) for start, name, code in starts if start == line]:
        return found
    if not starts:
        raise ProbeError("The code that is running has no function to probe.")
    near, name, _ = min(starts, key=lambda entry: (abs(entry[0] - line), -entry[0]))
    raise ProbeError(
        f"Line {line} is not a statement inside a function of the code that is running. "
        f"The nearest that is: line {near}, in {name}."
    )


class MonitoringEngine(_FrameEngine):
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
        if sys.version_info < (3, 13) and _READS_ITS_LOCALS.isdisjoint(frame.f_code.co_names):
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


class SettraceEngine(_FrameEngine):
    """Any version. It slows every call in the process while one of its probes is set."""

    name = "settrace"

    def __init__(self) -> None:
        super().__init__()
        self._tracer = self._on_call
        self._tracing = False

    def _start(self) -> str:
        self._tracing = True
        obstacle = threads.trace_all(self._tracer)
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
        threads.trace_no_new(self._tracer)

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
