"""httpcore, and so httpx: its pools of connections answer from the recording."""

from __future__ import annotations

import functools
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from .. import upstreams
from ..plan import spelled
from ..upstreams import UpstreamAnswer

_ERRORS = {
    **dict.fromkeys(("refused", "name", "tls"), "ConnectError"),
    **dict.fromkeys(("timeout", "waiting"), "ReadTimeout"),
    "connect timeout": "ConnectTimeout",
    "closed": "RemoteProtocolError",
}


def adapt(httpcore: Any) -> None:
    usual = httpcore.ConnectionPool.handle_request
    usual_async = httpcore.AsyncConnectionPool.handle_async_request

    def error(answer: UpstreamAnswer) -> Exception:
        kind = getattr(httpcore, _ERRORS.get(answer.failure, "ReadError"))
        made: Exception = getattr(httpcore, answer.error, kind)(answer.give_up())
        return made

    def pieces(answer: UpstreamAnswer) -> Iterator[bytes]:
        yield answer.body
        if answer.failure:
            raise error(answer)

    async def async_pieces(answer: UpstreamAnswer) -> AsyncIterator[bytes]:
        for piece in pieces(answer):
            yield piece

    def response(answer: UpstreamAnswer, content: Any) -> Any:
        if not answer.status:
            raise error(answer)
        headers = [[text.encode("latin-1") for text in pair] for pair in answer.headers]
        line = {"http_version": b"HTTP/1.1", "reason_phrase": answer.reason.encode("latin-1")}
        return httpcore.Response(answer.status, headers=headers, content=content, extensions=line)

    @functools.wraps(usual)
    def handle_request(self: Any, request: Any) -> Any:
        if _is_left_alone(request):
            return usual(self, request)
        answer = _answer(request, b"".join(request.stream))
        time.sleep(answer.seconds)
        return response(answer, pieces(answer))

    @functools.wraps(usual_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        if _is_left_alone(request):
            return await usual_async(self, request)
        answer = _answer(request, b"".join([piece async for piece in request.stream]))
        await httpcore.AnyIOBackend().sleep(answer.seconds)
        return response(answer, async_pieces(answer))

    httpcore.ConnectionPool.handle_request = handle_request
    httpcore.AsyncConnectionPool.handle_async_request = handle_async_request


def _is_left_alone(request: Any) -> bool:
    """httpcore has its own error for a URL that is not HTTP."""
    if request.url.scheme not in (b"http", b"https"):
        return True
    return upstreams.is_open(request.url.host.decode(), request.url.origin.port)


def _answer(request: Any, body: bytes) -> UpstreamAnswer:
    url = request.url
    origin = f"{url.scheme.decode()}://{spelled(url.host.decode(), url.origin.port)}"
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in request.headers]
    sent = upstreams.UpstreamRequest(
        request.method.decode(), origin + url.target.decode(), headers, body
    )
    return upstreams.connect(origin) or upstreams.answer(sent)
