"""Sets a trace function in threads that are already running, which Python can't before 3.12."""

from __future__ import annotations

import sys
import threading
from itertools import chain, repeat, starmap, takewhile
from operator import add, attrgetter
from typing import Any

_TAKEN = (
    "Another tracer, such as coverage.py or a debugger, is at work here, and settrace would "
    "displace it. Restart the service from its current source, so that the swap engine can be used."
)
_WORDS_SEARCHED = 24


def trace_all(tracer: Any) -> str:
    """Trace every thread, present and future, or say why not."""
    if any(hook not in (None, tracer) for hook in (sys.gettrace(), _hook_for_new_threads())):
        return _TAKEN
    try:
        states = _ThreadStates()
    except (ImportError, AttributeError, OSError):
        return (
            "settrace needs the ctypes module to reach running threads, and this Python has none."
        )
    sys.settrace(tracer)
    offset = states.offset_of(tracer)
    if offset is None or any(found not in (None, id(tracer)) for found in states.read(offset)):
        sys.settrace(None)
        return _TAKEN if offset else "settrace cannot reach the running threads of this Python."
    threading.settrace(tracer)
    if sys.version_info >= (3, 12):
        threading.settrace_all_threads(tracer)
    else:
        states.set_trace(offset, tracer)
    return ""


def trace_no_new(tracer: Any) -> None:
    """The threads that have the tracer drop it by themselves, at their next call."""
    if _hook_for_new_threads() is tracer:
        threading.settrace(None)


def _hook_for_new_threads() -> Any:
    return getattr(threading, "_trace_hook", None)


class _ThreadStates:
    """The interpreter's list of threads.

    A thread that ends frees its state, so each walk of the list is one lazy chain that a single C
    call consumes: no other thread runs meanwhile.
    """

    def __init__(self) -> None:
        import ctypes

        self._ctypes = ctypes
        self._word = ctypes.sizeof(ctypes.c_void_p)
        self._own = self._function("PyThreadState_Get")()
        self._interpreter = self._function("PyInterpreterState_Get")()
        self._head = self._function("PyInterpreterState_ThreadHead", ctypes.c_void_p)
        self._next = self._function("PyThreadState_Next", ctypes.c_void_p)

    def offset_of(self, tracer: Any) -> int | None:
        """Where a state keeps its trace object: wherever ours has `tracer`."""
        offsets = range(0, _WORDS_SEARCHED * self._word, self._word)
        return next((at for at in offsets if self._own_word(at) == id(tracer)), None)

    def read(self, offset: int) -> list[int | None]:
        words = map(self._ctypes.c_void_p.from_address, map(add, self._all(), repeat(offset)))
        return list(map(attrgetter("value"), words))

    def set_trace(self, offset: int, tracer: Any) -> None:
        pointer = self._ctypes.c_void_p
        # The fields are: profile function, trace function, profile object, trace object.
        trampoline = self._own_word(offset - 2 * self._word)
        set_trace = self._function("_PyEval_SetTrace", pointer, pointer, pointer)
        list(map(set_trace, self._all(), repeat(trampoline), repeat(id(tracer))))

    def _own_word(self, offset: int) -> int | None:
        return self._ctypes.c_void_p.from_address(self._own + offset).value

    def _all(self) -> Any:
        states: list[int] = []
        first = starmap(self._head, [(self._interpreter,)])
        walk = takewhile(bool, chain(first, map(self._next, states)))
        return chain(filter(None, map(states.append, walk)), states)

    def _function(self, name: str, *arguments: Any) -> Any:
        ctypes = self._ctypes
        return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))
