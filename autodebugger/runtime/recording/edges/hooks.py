"""Wraps the methods of libraries' classes, also of those written in C, and puts them back.

The class is changed and no instance, so connections that are already open are covered.
"""

from __future__ import annotations

import gc
from contextlib import suppress
from functools import wraps
from typing import Any, Callable, Optional

from ... import native
from ..trace_buffer import current

After = Callable[[Any, Optional[BaseException]], object]
"""Is told a method's result, or what it raised."""
Before = Callable[..., Optional[After]]
"""Is given the call log and the method's arguments, in a recorded request only."""

_ABSENT = object()
_ABSTRACT_METHODS = vars(type)["__abstractmethods__"]
_buffer = current.get
_OPTIONAL = ("__next__", "__anext__", "fetchmany", "executemany", "_lookup_exception_handler")
"""A version that lacks one of these has no calls that go through it."""


class Hooks:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self.missed: dict[str, str] = {}
        """By library: why some of its calls are not seen."""
        self._removed = False
        self._lock = native.RLock()

    def watch(self, cls: type, name: str, before: Before) -> None:
        self.wrap(cls, name, lambda original: _watched(original, before))

    def watch_async(self, cls: type, name: str, before: Before) -> None:
        self.wrap(cls, name, lambda original: _watched_async(original, before))

    def wrap(self, cls: type, name: str, make: Callable[[Any], Any]) -> None:
        """Replace a method, if this version has it, by what `make` makes of it."""
        if (original := getattr(cls, name, None)) is not None:
            self.replace(cls, name, wraps(original)(make(original)))
        elif name not in _OPTIONAL:
            self.miss(getattr(cls, "__module__", cls.__name__), f"it has no {cls.__name__}.{name}")

    def miss(self, module: str, why: str) -> None:
        self.missed.setdefault(module.partition(".")[0], why)

    def replace(self, cls: type, name: str, ours: Any) -> None:
        theirs = vars(cls).get(name, _ABSENT)

        def undo() -> None:
            if vars(cls).get(name) is ours:  # Else another tool's is on top, and ours stays idle.
                _set(cls, name, theirs)

        with self._lock:
            if not self._removed:
                _set(cls, name, ours)
                self._undo.append(undo)

    def on_removal(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        with self._lock:
            self._removed = True
            while self._undo:
                with suppress(Exception):
                    self._undo.pop()()


def call_log() -> Any:
    """That of the request that is running, if it is being recorded."""
    buffer = _buffer()
    return None if buffer is None else buffer.outgoing


def _set(cls: type, name: str, value: Any) -> None:
    if value is _ABSENT:
        delattr(cls, name)
        return
    try:
        setattr(cls, name, value)
    except TypeError:
        # A C type refuses, so its dictionary is written. Python must then be told to drop its
        # caches, which hold no reference to the old value. This setter calls `PyType_Modified`.
        (attributes,) = gc.get_referents(vars(cls))
        old = attributes[name]
        attributes[name] = value
        _ABSTRACT_METHODS.__set__(cls, ())
        _ABSTRACT_METHODS.__delete__(cls)
        del old


# A fault of ours costs a call, and never reaches the request. Nor does our frame reach a traceback.


def begin(before: Before, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> After | None:
    try:
        log = call_log()
        return None if log is None else before(log, *arguments, **keywords)
    except Exception:
        return None


def end(after: After | None, result: Any, error: BaseException | None) -> None:
    try:
        if error is not None and error.__traceback__ is not None:
            error.__traceback__ = error.__traceback__.tb_next
        if after is not None:
            after(result, error)
    except Exception:
        return


def _watched(original: Any, before: Before) -> Any:
    def method(*arguments: Any, **keywords: Any) -> Any:
        after = None if _buffer() is None else begin(before, arguments, keywords)
        try:
            result = original(*arguments, **keywords)
        except BaseException as error:
            end(after, None, error)
            raise
        if after is not None:
            end(after, result, None)
        return result

    return method


def _watched_async(original: Any, before: Before) -> Any:
    async def method(*arguments: Any, **keywords: Any) -> Any:
        after = None if _buffer() is None else begin(before, arguments, keywords)
        try:
            result = await original(*arguments, **keywords)
        except BaseException as error:
            end(after, None, error)
            raise
        if after is not None:
            end(after, result, None)
        return result

    return method
