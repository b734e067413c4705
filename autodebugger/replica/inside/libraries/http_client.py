"""`http.client`, and so urllib, urllib3 and requests: a socket that leads to the recording."""

from __future__ import annotations

import errno
import functools
import io
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable  # noqa: UP035

from .. import upstreams
from ..plan import spelled
from ..upstreams import UpstreamAnswer

Failure = Callable[[Any, UpstreamAnswer], BaseException]


def adapt(client: Any) -> None:
    _replace_connect(client, lambda connection, answer: os_error(answer))


def adapt_urllib3(module: Any) -> None:
    _replace_connect(module, _urllib3_error)


def os_error(answer: UpstreamAnswer) -> OSError:
    message = answer.give_up()
    if answer.failure in ("timeout", "connect timeout", "waiting"):
        return socket.timeout(message)  # noqa: UP041
    if answer.failure == "name":
        return socket.gaierror(socket.EAI_NONAME, message)
    if answer.failure == "tls":
        ssl = sys.modules["ssl"]
        error: OSError = getattr(ssl, answer.error, ssl.SSLCertVerificationError)(1, message)
        return error
    return OSError(errno.ECONNREFUSED if answer.failure == "refused" else errno.ECONNRESET, message)


def _urllib3_error(connection: Any, answer: UpstreamAnswer) -> BaseException:
    errors, cause = sys.modules["urllib3.exceptions"], os_error(answer)
    error: BaseException = cause
    if answer.failure == "name" and hasattr(errors, "NameResolutionError"):
        error = errors.NameResolutionError(connection.host, connection, cause)
    elif answer.failure in ("name", "refused"):
        error = errors.NewConnectionError(connection, answer.message)
    elif answer.failure == "connect timeout":
        error = errors.ConnectTimeoutError(connection, answer.message)
    return error


def _replace_connect(module: Any, failure: Failure) -> None:
    def replace(cls: Any, scheme: str) -> None:
        usual = cls.connect

        @functools.wraps(usual)
        def connect(self: Any) -> None:
            if upstreams.is_open(self.host, self.port):
                usual(self)
                return
            host = self._tunnel_host or self.host
            origin = f"{scheme}://{spelled(host.strip('[]'), self._tunnel_port or self.port)}"
            if failed := upstreams.connect(origin):
                time.sleep(failed.seconds)
                raise failure(self, failed)
            self.sock, self.is_verified = _Socket(origin), True

        cls.connect = connect

    for name, scheme in (("HTTPConnection", "http"), ("HTTPSConnection", "https")):
        if hasattr(getattr(module, name, None), "connect"):  # Python may have no TLS.
            replace(getattr(module, name), scheme)


class _Socket:
    """It asks for an answer when it is first read, so that it has the whole request."""

    def __init__(self, origin: str) -> None:
        self._origin, self._sent = origin, bytearray()
        self._hung_up: socket.socket | None = None

    def sendall(self, data: bytes) -> None:
        self._sent += data

    def makefile(self, *arguments: Any, **options: Any) -> io.BufferedReader:
        sent, self._sent = upstreams.parse(bytes(self._sent), self._origin), bytearray()
        return io.BufferedReader(_Reader(_pieces(sent)))

    def fileno(self) -> int:
        """A pool polls a connection before it uses it again, and finds this one closed."""
        if self._hung_up is None:
            self._hung_up, other = socket.socketpair()
            other.close()
        return self._hung_up.fileno()

    def close(self) -> None:
        if self._hung_up:
            self._hung_up.close()

    def settimeout(self, *arguments: Any) -> None:
        """Nothing here blocks for longer than the live call did."""

    setsockopt = shutdown = settimeout


def _pieces(sent: upstreams.UpstreamRequest | None) -> Iterator[bytes]:
    if sent is None:
        return
    answer = upstreams.answer(sent)
    time.sleep(answer.seconds)
    if answer.status:
        yield answer.wire()
    if answer.failure not in ("", "closed"):
        raise os_error(answer)


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size
