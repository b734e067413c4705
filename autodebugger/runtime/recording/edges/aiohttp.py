"""aiohttp's client. An exchange passes from its request to its response, then to the reader."""

from __future__ import annotations

import sys
from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks
from .http import Exchange, as_text, header


def install(hooks: Hooks, client: dict[str, Any]) -> None:
    hooks.watch_async(client["BaseConnector"], "connect", _connect)
    hooks.watch_async(client["ClientRequest"], "send", _send)
    hooks.watch_async(client["ClientResponse"], "start", _start)
    hooks.watch(sys.modules["aiohttp.streams"].StreamReader, "_read_nowait_chunk", _read)


class _Exchange(Exchange):
    reader: Any = None

    def settle(self) -> None:
        reader = self.reader
        self.answer.ended = reader is not None and reader.at_eof()
        # Unless it is told not to, aiohttp decompresses before the reader gets the bytes.
        decoded = getattr(reader, "total_compressed_bytes", 0) is not None
        if decoded and header(self.answer_headers, "content-encoding"):
            stale = ("content-encoding", "content-length")
            self.answer_headers = [h for h in self.answer_headers if h[0].lower() not in stale]
        super().settle()


def _connect(log: CallLog, _: Any, req: Any, *__: Any, **___: Any) -> After:
    exchange = _Exchange(log, req.method, str(req.url))
    exchange.headers = as_text(req.headers.items())
    exchange.sends(getattr(req.body, "_value", req.body))

    def after(_: Any, error: BaseException | None) -> None:
        if error is None:
            log.following[id(req)] = exchange
        else:
            exchange.finish(None, error)

    return after


def _send(log: CallLog, request: Any, *_: Any, **__: Any) -> After | None:
    if type(exchange := log.following.pop(id(request), None)) is not _Exchange:
        return None

    def after(response: Any, error: BaseException | None) -> None:
        exchange.headers = as_text(request.headers.items())
        if error is None:
            log.following[id(response)] = exchange
        else:
            exchange.finish(None, error)

    return after


def _start(log: CallLog, response: Any, *_: Any, **__: Any) -> After | None:
    if type(exchange := log.following.pop(id(response), None)) is not _Exchange:
        return None

    def after(_: Any, error: BaseException | None) -> None:
        if error is not None:
            exchange.finish(None, error)
            return
        exchange.answered(response.status, response.reason or "", response.raw_headers)
        if exchange.kept:
            exchange.reader = response.content
            log.following[id(response.content)] = exchange

    return after


def _read(log: CallLog, reader: Any, *_: Any) -> After | None:
    exchange = log.following.get(id(reader))
    if type(exchange) is not _Exchange or exchange.reader is not reader:
        return None

    def after(data: Any, error: BaseException | None) -> None:
        exchange.answer.add(data or b"")
        exchange.finish(None, error)

    return after
