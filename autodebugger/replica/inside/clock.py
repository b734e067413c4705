"""The calendar's clock, moved by the replay's offset.

The C library's clock stays as it is: locks, TLS and drivers compute their deadlines from it.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from typing import Any, Callable  # noqa: UP035

from . import replay
from .playback import real_ns

_JULIAN_EPOCH_MS = 210_866_760_000_000
_kept: list[object] = []


def now_ns() -> int:
    return real_ns() + replay.position().offset


def seconds() -> float:
    return now_ns() / 1e9


class Builtin:
    """Stands in for a function that is written in C: in a class, it does not become a method."""

    def __init__(self, usual: Any, instead: Callable[..., Any]) -> None:
        functools.update_wrapper(self, usual)
        self._usual, self._instead = usual, instead

    def __call__(self, *arguments: Any) -> Any:
        return self._instead(*arguments)

    def __reduce__(self) -> str:
        return str(self._usual.__name__)

    def __repr__(self) -> str:
        return repr(self._usual)


def adapt_time(time: Any) -> None:
    usual = dict(vars(time))

    def given_or_now(name: str) -> Callable[..., Any]:
        return lambda given=None: usual[name](seconds() if given is None else given)

    def if_real_time(name: str, ours: Callable[[], float]) -> Callable[..., Any]:
        return lambda which: ours() if which == time.CLOCK_REALTIME else usual[name](which)

    instead: dict[str, Callable[..., Any]] = {
        "time": seconds,
        "time_ns": now_ns,
        **{name: given_or_now(name) for name in ("gmtime", "localtime", "ctime")},
        "asctime": lambda *given: usual["asctime"](*given or [time.localtime()]),
        "strftime": lambda form, *given: usual["strftime"](form, *given or [time.localtime()]),
        "clock_gettime": if_real_time("clock_gettime", seconds),
        "clock_gettime_ns": if_real_time("clock_gettime_ns", now_ns),
    }
    for name in instead.keys() & usual.keys():
        setattr(time, name, Builtin(usual[name], instead[name]))


def adapt_datetime(module: Any) -> None:
    """The methods are changed in the C types themselves, so no subclass stands in for those."""
    from_timestamp = vars(module.datetime)["fromtimestamp"]

    def now(cls: Any, tz: Any = None) -> Any:
        return from_timestamp.__get__(None, cls)(seconds(), tz)

    def utcnow(cls: Any) -> Any:
        return now(cls, module.timezone.utc).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(seconds())

    for cls, method in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        attributes = gc.get_referents(vars(cls))[0]
        _kept.append(attributes[method.__name__])  # Python's caches point to it, and do not own it.
        method.__qualname__, method.__module__ = f"{cls.__name__}.{method.__name__}", "datetime"
        attributes[method.__name__] = classmethod(method)
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def adapt_sqlite(module: Any) -> None:
    """SQLite asks its file system layer for the time of `'now'` and CURRENT_TIMESTAMP."""
    # Python may lack ctypes, or hide the library's names.
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        pointer = ctypes.c_void_p
        tell = ctypes.CFUNCTYPE(ctypes.c_int, pointer, ctypes.POINTER(ctypes.c_int64))

        class Vfs(ctypes.Structure):
            _fields_ = (("sizes", ctypes.c_int * 3), ("others", pointer * 15), ("time", tell))

        def current_time(vfs: Any, milliseconds: Any) -> int:
            milliseconds[0] = _JULIAN_EPOCH_MS + now_ns() // 10**6
            return 0

        find = ctypes.CDLL(getattr(module, "__file__", None)).sqlite3_vfs_find
        find.restype = ctypes.POINTER(Vfs)
        _kept.append(tell(current_time))
        find(None).contents.time = _kept[-1]
