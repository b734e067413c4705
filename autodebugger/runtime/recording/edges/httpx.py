"""httpx, in the transports that use the network."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks, end
from .http import Exchange, as_text


class _Tee:
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._note(chunk)
                yield chunk
        except Exception as error:
            end(self._exchange.finish, None, error)
            raise
        self._exchange.answer.ended = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._note(chunk)
                yield chunk
        except Exception as error:
            end(self._exchange.finish, None, error)
            raise
        self._exchange.answer.ended = True

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def _note(self, chunk: bytes) -> None:
        self._exchange.answer.add(chunk)
        self._exchange.finish()


def install(hooks: Hooks, httpx: dict[str, Any]) -> None:
    def sending(stream: str) -> Any:
        tee = type("ResponseStream", (_Tee, httpx[stream]), {})

        def before(log: CallLog, _: Any, request: Any) -> After:
            exchange = Exchange(log, request.method, str(request.url))
            exchange.headers = as_text(request.headers.raw)
            exchange.sends(
                vars(request).get("_content", getattr(request.stream, "_stream", request.stream))
            )

            def after(response: Any, error: BaseException | None) -> None:
                if error is not None:
                    exchange.finish(None, error)
                    return
                exchange.answered(
                    response.status_code, response.reason_phrase, response.headers.raw
                )
                if "_content" in vars(response):  # Something in place of the network made it whole.
                    exchange.answer.add(b"".join(response.stream))
                    exchange.answer.ended = True
                else:
                    response.stream = tee(response.stream, exchange)

            return after

        return before

    hooks.watch(httpx["HTTPTransport"], "handle_request", sending("SyncByteStream"))
    hooks.watch_async(
        httpx["AsyncHTTPTransport"], "handle_async_request", sending("AsyncByteStream")
    )
