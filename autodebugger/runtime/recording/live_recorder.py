"""Records the marked request in a running service."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Callable

from ..control.config import Config
from ..rewrite import heap, rewriter
from . import trace_buffer
from .instrument import Instrumenter

MAX_BYTES = 1_000_000
"""How much source is rewritten for one recording. It costs the service about 3 s a megabyte."""


class Recorder:
    """Rewrites the repo's loaded functions, and puts them back when it is closed."""

    def __init__(self, config: Config, order: dict[str, Any]) -> None:
        self._layer = f"recording-{order['id']}"
        self._tape = trace_buffer.LiveTraceBuffer(config.redaction)
        self._taken = False
        loaded = heap.loaded_modules(config.repo)
        paths = {name: os.path.realpath(os.path.join(config.repo, name)) for name in loaded}
        chosen = _within_limit(paths, order.get("files") or ())
        self.report: dict[str, Any] = {
            "left_out": {
                name: "over the size limit"
                for name in order.get("files") or paths
                if name in paths and name not in chosen
            },
            "too_large": len(chosen) < len(paths) and order.get("files") is None,
        }
        self._stop_carrying: Callable[[], None] = lambda: None
        if self.report["too_large"]:
            return
        trace_buffer.install_hooks()
        rewrites = {paths[name]: Instrumenter(name).functions for name in chosen}
        woven = rewriter.weave_many(rewrites, self._layer)
        for name in chosen:
            if isinstance(woven[paths[name]], Exception):
                self.report["left_out"][name] = str(woven[paths[name]])
        self._stop_carrying = carry_into_pools()

    def wsgi(self, app: Any, environ: dict[str, Any], start_response: Any) -> Any:
        self._begin()
        with recording(self._tape):
            body = app(environ, start_response)
        return body if type(body) in (list, tuple) else _RecordedBody(body, self._tape)

    async def asgi(self, app: Any, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self._begin()
        with recording(self._tape):
            await app(scope, receive, send)

    def _begin(self) -> None:
        self._taken = True
        self._tape.mark("request")

    def close(self) -> dict[str, Any]:
        """Restore the code. The answer holds the tape if this process got the request."""
        try:
            return {"tape": self._tape.dump()} if self._taken else {}
        finally:
            self._tape.erase()
            self._stop_carrying()
            rewriter.unweave_layer(self._layer)


@contextmanager
def recording(on: trace_buffer.TraceBuffer) -> Iterator[None]:
    token = trace_buffer.current.set(on)
    try:
        yield
    finally:
        trace_buffer.current.reset(token)


class _RecordedBody:
    """A streamed WSGI body, whose code runs after the application has returned."""

    def __init__(self, body: Any, on: trace_buffer.TraceBuffer) -> None:
        self._body, self._tape = body, on

    def __iter__(self) -> Iterator[bytes]:
        with recording(self._tape):
            chunks = iter(self._body)
        while True:
            with recording(self._tape):
                chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk

    def close(self) -> None:
        if hasattr(self._body, "close"):
            with recording(self._tape):
                self._body.close()


def carry_into_pools() -> Callable[[], None]:
    """Follow a request into thread pools, which copy no context. Returns how to stop."""
    module = sys.modules.get("concurrent.futures.thread")
    if module is None:
        return lambda: None
    pool = module.ThreadPoolExecutor
    original = pool.submit

    @wraps(original)
    def submit(self: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        on = trace_buffer.current.get()
        if on is None:
            return original(self, function, *arguments, **keywords)

        def recorded() -> Any:
            with recording(on):
                return function(*arguments, **keywords)

        return original(self, recorded)

    def stop() -> None:
        if pool.submit is submit:
            pool.submit = original

    pool.submit = submit
    return stop


def _within_limit(paths: dict[str, str], first: Any) -> list[str]:
    """Choose the files to record: the named ones, or with none named, the smallest."""
    sizes = {name: os.path.getsize(path) for name, path in paths.items() if os.path.exists(path)}
    names = [name for name in first if name in sizes] or sorted(sizes, key=sizes.__getitem__)
    chosen, room = [], MAX_BYTES
    for name in names:
        if sizes[name] <= room:
            chosen.append(name)
            room -= sizes[name]
    return chosen
