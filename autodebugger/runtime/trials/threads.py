"""A fork keeps one thread. This gives it back the others that a request needs."""

from __future__ import annotations

import gc
import linecache
import sys
import threading
from contextlib import suppress
from itertools import compress, repeat
from types import FrameType

from .. import native

_POOLS = "concurrent.futures.thread"
queue_workers: list[threading.Thread] = []


def note_queue_workers() -> None:
    """Before the fork: the threads that wait for work on a queue, as aiosqlite's do.

    Such a thread has no work in hand, so to run it from the start is to carry on.
    """
    frames = sys._current_frames()
    waiting = (t for t in threading.enumerate() if _waits_on_a_queue(frames.get(t.ident or 0)))
    queue_workers[:] = [thread for thread in waiting if not _is_pooled(thread)]


def forget_the_dead() -> None:
    """Else work is handed to a thread that is gone, or it is the one that gets woken."""
    pools = sys.modules.get(_POOLS)
    queues = sys.modules.get("queue")
    kinds = [pools.ThreadPoolExecutor] if pools else []
    kinds += [queues.Queue] if queues else []
    # The filter runs in C: a loop of ours over a large heap would take seconds.
    objects = gc.get_objects()
    for found in compress(objects, map(issubclass, map(type, objects), repeat(tuple(kinds)))):
        if pools and type(found) is pools.ThreadPoolExecutor:
            found._threads, found._idle_semaphore = set(), threading.Semaphore(0)
            found._work_queue = pools.queue.SimpleQueue()
        elif queues and issubclass(type(found), queues.Queue):
            with suppress(AttributeError):
                found.not_empty._waiters.clear()


def restart_queue_workers() -> None:
    for thread in queue_workers:
        native.start_thread(thread.run, ())


def leave_the_hub() -> None:
    """Under gevent, any wait would run the server's other greenlets, on its sockets."""
    if hubs := sys.modules.get("gevent.hub"):
        hubs.set_loop(None)
        hubs.set_hub(hubs.Hub(default=False))


def _waits_on_a_queue(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") == "threading":
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") == "queue":
        return frame is not None and frame.f_code.co_name == "get"
    # A `SimpleQueue` is written in C, so only the caller's source shows it.
    return ".get(" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def _is_pooled(thread: threading.Thread) -> bool:
    """A pool starts new threads by itself."""
    module = getattr(getattr(thread, "_target", None), "__module__", type(thread).__module__)
    return str(module).startswith((_POOLS, "anyio."))
