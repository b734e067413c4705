"""smtplib, and so Django's mail: a server in memory that takes every message."""

from __future__ import annotations

import email.parser
import email.policy
import functools
import re
from collections import deque
from typing import Any

from .. import replay, upstreams

_REPLIES = {
    b"EHLO": b"250-replica|250-AUTH PLAIN|250-STARTTLS|250-8BITMIME|250 SMTPUTF8",
    b"AUTH": b"235 OK",
    b"DATA": b"354 Go on",
    b"QUIT": b"221 Bye",
}


def adapt(smtplib: Any) -> None:
    def replace(cls: Any) -> None:
        usual = cls._get_socket

        @functools.wraps(usual)
        def get_socket(self: Any, host: str, port: int, timeout: Any) -> Any:
            return usual(self, host, port, timeout) if upstreams.is_open(host, port) else _Server()

        cls._get_socket = get_socket

    usual = smtplib.SMTP.starttls

    @functools.wraps(usual)
    def starttls(self: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(self.sock, _Server):
            return 220, b"Ready"
        return usual(self, *arguments, **options)

    smtplib.SMTP.starttls = starttls
    # A client greets the server with its own full name, for which it would ask a name server.
    socket, full_name = smtplib.socket, smtplib.socket.getfqdn
    socket.getfqdn = lambda name="": full_name(name) if name else socket.gethostname()
    for name in {"SMTP", "SMTP_SSL"} & vars(smtplib).keys():
        replace(getattr(smtplib, name))


class _Server:
    """Both the socket and its file. smtplib sends a whole command or message at a time."""

    def __init__(self) -> None:
        self._replies = deque([b"220 replica"])
        self._recipients: list[str] = []
        self._in_message = False

    def sendall(self, data: bytes) -> None:
        command = b"" if self._in_message else data[:4].upper()
        if self._in_message:
            message = email.parser.BytesHeaderParser(policy=email.policy.default).parsebytes(data)
            subject = str(message.get("Subject", ""))
            replay.log(kind="mail", what=", ".join(self._recipients), detail=subject)
        elif command == b"MAIL":
            self._recipients = []
        elif command == b"RCPT":
            self._recipients += re.findall("<(.*?)>", data.decode(errors="replace"))
        self._in_message = command == b"DATA"
        self._replies += _REPLIES.get(command, b"250 OK").split(b"|")

    def makefile(self, mode: str) -> _Server:
        return self

    def readline(self, limit: int) -> bytes:
        return self._replies.popleft() + b"\r\n" if self._replies else b""

    def close(self) -> None:
        """There is no connection."""
