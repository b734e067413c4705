"""What the engines that need no source share: they watch the frames of code that is loaded."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from ..rewrite import import_hook
from .live_probe import ACTIVE, LiveProbe
from .locations import Finder, ProbeLocation, functions_from, functions_of
from .probe_file import ProbeError
from .snapshot import Draft, Variables, parameters_of

_READS_ITS_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


class Watch:
    """The probes on one code object."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.lines: dict[int, list[LiveProbe]] = {}
        self.calls: list[LiveProbe] = []


class FrameEngine:
    """Finds the code objects of each probe, and tells probes what their frames do."""

    name = ""

    def __init__(self) -> None:
        self._places: dict[LiveProbe, ProbeLocation] = {}
        self._code: dict[LiveProbe, list[tuple[CodeType, int]]] = {}
        self._watches: dict[int, Watch] = {}

    def change(
        self, added: dict[LiveProbe, ProbeLocation], removed: list[LiveProbe], finder: Finder
    ) -> dict[LiveProbe, str]:
        for probe in removed:
            del self._places[probe], self._code[probe]
        if added and not self._places and (obstacle := self._start()):
            return dict.fromkeys(added, obstacle)
        for probe, place in added.items():
            self._code[probe], self._places[probe] = [], place
            if functions := finder.functions_in(place.path):
                self._bind(probe, (pair for f in functions for pair in functions_from(f)))
        import_hook.observers[self.name] = self._on_new_code
        self._publish()
        if not self._places:
            del import_hook.observers[self.name]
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

    def _bind(self, probe: LiveProbe, functions: Iterable[tuple[str, CodeType]]) -> None:
        place = self._places[probe]
        named = list({id(code): (name, code) for name, code in functions}.values())
        try:
            if probe.spec.lines:
                found = [match for line in probe.spec.lines for match in _on_line(named, line)]
            else:
                found = [(name, code, 0) for name, code in named if name == place.function]
                if not found:
                    raise ProbeError(f"The code that is running has no function {place.function}.")
            if probe.fell_back and any(shares_its_locals(code) for _, code, _ in found):
                raise ProbeError(
                    f"{probe.detail} Tracing could change the dict that this function gets from "
                    "locals(). Restart the service from its current source, or ask for an engine."
                )
        except ProbeError as error:
            probe.switch_off("error", str(error))
            return
        name, code, line = found[0]
        later = {*code.co_varnames, *code.co_cellvars} - {*parameters_of(code)}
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


def shares_its_locals(code: CodeType) -> bool:
    """Before 3.13, reading `f_locals` refreshes the very dict that `locals()` gave out."""
    return sys.version_info < (3, 13) and not _READS_ITS_LOCALS.isdisjoint(code.co_names)


def _on_line(named: list[tuple[str, CodeType]], line: int) -> list[tuple[str, CodeType, int]]:
    starts = [
        (start, name, code)
        for name, code in named
        if not code.co_name.startswith(("<", "__annotate__"))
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
