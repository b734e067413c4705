"""The real threads, locks and clocks, whatever gevent, eventlet or a test's mocks do to them."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _original(module: str, name: str) -> Any:
    if "gevent.monkey" in sys.modules:
        return sys.modules["gevent.monkey"].get_original(module, name)
    if "eventlet.patcher" in sys.modules:
        return getattr(sys.modules["eventlet.patcher"].original(module), name)
    return getattr(__import__(module), name)


start_thread = _original("_thread", "start_new_thread")
thread_id = _original("_thread", "get_ident")
Lock = _original("_thread", "allocate_lock")
RLock = _original("_thread", "RLock")
monotonic = _original("time", "monotonic")
now = _original("time", "time")
now = getattr(now, "__wrapped__", now)  # A replica's clock is the capture's.
cpu_time = _original("time", "thread_time")
