"""`http.client`, which sends for urllib, urllib3 and requests. Bytes are copied as they pass."""

from __future__ import annotations

import re
from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks, end
from .http import Body, Exchange, as_text, header

_CHUNK = re.compile(rb"(?:\r\n)?([0-9a-fA-F]+)[^\n]*\n")


def install(hooks: Hooks, client: dict[str, Any]) -> None:
    hooks.watch(client["HTTPConnection"], "putrequest", _putrequest)
    hooks.watch(client["HTTPConnection"], "send", _send)
    hooks.watch(client["HTTPConnection"], "getresponse", _getresponse)


class WireExchange(Exchange):
    """Until it is settled, `body` has the request's head too, and both bodies their chunks."""

    sending = False
    head = b""

    def settle(self) -> None:
        head, _, self.body.data = (bytearray(self.head) + self.body.data).partition(b"\r\n\r\n")
        self.headers = as_text(line.partition(b": ")[::2] for line in head.split(b"\r\n")[1:])
        for body, headers in ((self.body, self.headers), (self.answer, self.answer_headers)):
            if "chunked" in header(headers, "transfer-encoding").lower():
                body.data, body.ended = _without_chunks(body.data)
        if header(self.headers, "content-length") not in ("", str(len(self.body.data))):
            self.body.cut = True  # The connection failed before the body was sent.
        if header(self.answer_headers, "content-length"):
            self.answer.ended = False  # The end of the stream may have come too soon.
        super().settle()


def url_of(connection: Any, target: str) -> str:
    if not target.startswith("/"):  # A proxy is given all of it.
        return target
    tunnel = connection._tunnel_host
    host, port = (tunnel, connection._tunnel_port) if tunnel else (connection.host, connection.port)
    scheme = "https" if connection.default_port == 443 else "http"
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return (
        f"{scheme}://{host}{'' if port in (None, connection.default_port) else f':{port}'}{target}"
    )


def _putrequest(log: CallLog, connection: Any, method: str, url: str, *_: Any, **__: Any) -> After:
    exchange = WireExchange(log, method, url_of(connection, url or "/"))
    log.following[id(connection)] = exchange
    return lambda _, error: exchange.finish(None, error) if error else None


def _send(log: CallLog, connection: Any, data: Any) -> After | None:
    exchange = log.following.get(id(connection))
    # The first `send` connects, which may send a proxy its CONNECT.
    if type(exchange) is not WireExchange or exchange.sending or exchange.seconds is not None:
        return None
    if not isinstance(data, (bytes, bytearray, memoryview)):
        exchange.body.cut = True
    elif exchange.head:
        exchange.body.add(data)
    else:
        head, blank, rest = bytes(data).partition(b"\r\n\r\n")
        exchange.head = head + blank
        exchange.body.add(rest)
    exchange.sending = True

    def after(_: Any, error: BaseException | None) -> None:
        exchange.sending = False
        if error is not None:
            exchange.body.cut = True
            exchange.finish(None, error)

    return after


def _getresponse(log: CallLog, connection: Any) -> After | None:
    exchange = log.following.get(id(connection))
    if type(exchange) is not WireExchange or exchange.status is not None:
        return None

    def after(response: Any, error: BaseException | None) -> None:
        if error is not None:
            exchange.finish(None, error)
            return
        exchange.error = ""  # A server may answer before it has read all that we send.
        exchange.answered(response.status, response.reason, response.msg.items())
        if response.fp is not None:
            response.fp = _Tee(response.fp, exchange)

    return after


class _Tee:
    """The socket's file. urllib3 reads chunks from it directly, past the response's methods."""

    def __init__(self, file: Any, exchange: Exchange) -> None:
        self._file, self._exchange = file, exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int | None = -1) -> Any:
        data = self._read(self._file.read, size)
        if size is None or size < 0 or len(data or b"") < size:
            self._exchange.answer.ended = True
        return data

    def read1(self, size: int = -1) -> Any:
        return self._read(self._file.read1, size)

    def readline(self, size: int | None = -1) -> Any:
        return self._read(self._file.readline, size)

    def readinto(self, buffer: Any) -> Any:
        return self._read(self._file.readinto, buffer)

    def _read(self, method: Any, argument: Any) -> Any:
        try:
            result = method(argument)
        except BaseException as error:
            end(self._exchange.finish, None, error)
            raise
        answer: Body = self._exchange.answer
        if result:
            answer.add(memoryview(argument).cast("B")[:result] if type(result) is int else result)
            self._exchange.finish()
        elif argument != 0:
            answer.ended = True
        return result


def _without_chunks(data: bytearray) -> tuple[bytearray, bool]:
    """The content, and whether its last chunk was there."""
    content, at = bytearray(), 0
    while chunk := _CHUNK.match(data, at):
        if not (size := int(chunk[1], 16)):
            return content, True
        at = chunk.end() + size
        content += data[chunk.end() : at]
    return content, False
