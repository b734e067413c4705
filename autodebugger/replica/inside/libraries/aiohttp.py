"""aiohttp: a transport that leads to the recording."""

from __future__ import annotations

import asyncio
import functools
import sys
from typing import Any

from .. import upstreams
from ..upstreams import UpstreamAnswer
from .http_client import os_error


def adapt(module: Any) -> None:
    def replace(cls: Any) -> None:
        usual = cls._create_connection

        @functools.wraps(usual)
        async def create_connection(self: Any, req: Any, *arguments: Any, **options: Any) -> Any:
            if upstreams.is_open(req.url.raw_host, req.url.port):
                return await usual(self, req, *arguments, **options)
            if failed := upstreams.connect(str(req.url.origin())):
                await asyncio.sleep(failed.seconds)
                raise _error(failed, req)
            protocol = self._factory()
            protocol.connection_made(_Transport(protocol, req))
            return protocol

        cls._create_connection = create_connection

    replace(module.TCPConnector)
    replace(module.UnixConnector)


def _error(answer: UpstreamAnswer, request: Any) -> Any:
    errors, cause = sys.modules["aiohttp.client_exceptions"], os_error(answer)
    if answer.failure in ("refused", "name", "tls"):
        known = answer.error.startswith("ClientConnector") and hasattr(errors, answer.error)
        kind = getattr(errors, answer.error if known else "ClientConnectorError")
        return kind(request.connection_key, cause)
    if hasattr(errors, answer.error):
        return getattr(errors, answer.error)(answer.message)
    if answer.failure in ("timeout", "connect timeout", "waiting"):
        return asyncio.TimeoutError()  # noqa: UP041
    return errors.ClientOSError(*cause.args)


class _Transport(asyncio.Transport):
    """It serves one request, and is closed from then on, so that no pool keeps it."""

    def __init__(self, protocol: Any, request: Any) -> None:
        super().__init__()
        self._protocol, self._request = protocol, request
        self._sent, self._closed = bytearray(), False
        self._loop = asyncio.get_running_loop()

    def write(self, data: Any) -> None:
        self._sent += data
        if sent := upstreams.parse(bytes(self._sent), str(self._request.url.origin())):
            self._sent.clear()
            answer = upstreams.answer(sent)
            self._loop.call_later(answer.seconds, self._deliver, answer)

    def _deliver(self, answer: UpstreamAnswer) -> None:
        if self._closed:
            return
        if not answer.status:
            self._protocol.set_exception(_error(answer, self._request))
            return
        self._protocol.force_close()
        self._protocol.data_received(answer.wire())
        if answer.failure in ("", "closed"):
            self.close()
        elif (body := self._protocol._payload) and not body.is_eof():

            async def wait(*arguments: Any) -> None:
                raise _error(answer, self._request)

            # Only an application that reads on should meet the failure.
            body.__class__ = type("StreamReader", (type(body),), {"__slots__": (), "_wait": wait})

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._loop.call_soon(self._protocol.connection_lost, None)

    abort = close

    def is_closing(self) -> bool:
        return self._closed

    def pause_reading(self) -> None:
        """The whole answer is in memory already."""

    resume_reading = pause_reading
