"""An HTTP exchange. Its answer's body is copied as the application reads it, and never ahead."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterable
from typing import Any

from .call_log import Call, CallLog, Scrub

MAX_BODY = 16 * 2**20
MAX_SHOWN = 8000
MAX_HEADERS = 100


class Body:
    def __init__(self, log: CallLog) -> None:
        self._log = log
        self.data = bytearray()
        self.cut = False
        self.ended = False

    def add(self, data: Any) -> None:
        if self.cut or len(self.data) + len(data) > MAX_BODY or not self._log.take_bytes(len(data)):
            if not self.cut and self._log.bytes_left:
                self.data += data[: max(MAX_SHOWN - len(self.data), 0)]
            self.cut = True
        else:
            self.data += data


class Exchange(Call):
    kind = "http"
    status: int | None = None
    reason = ""

    def __init__(self, log: CallLog, method: str, url: str) -> None:
        self.method, self.url = method, url
        self.headers: list[tuple[str, str]] = []
        self.answer_headers: list[tuple[str, str]] = []
        self.body, self.answer = Body(log), Body(log)
        super().__init__(log)
        self.body.cut = self.answer.cut = not self.kept

    def sends(self, body: Any) -> None:
        """A file or an iterator is left alone: what we read of it would not be sent."""
        if isinstance(body, (str, bytes, bytearray)):
            self.body.add(body.encode(errors="replace") if isinstance(body, str) else body)
        elif body is not None:
            self.body.cut = True

    def answered(self, status: int, reason: str, headers: Iterable[tuple[Any, Any]]) -> None:
        self.finish()
        self.status, self.reason, self.answer_headers = int(status), reason, as_text(headers)

    def settle(self) -> None:
        for secret in self.log.rules.held_in([*self.headers, *self.answer_headers]):
            self.log.hide(secret)

    def fields(self, scrub: Scrub) -> dict[str, Any]:
        log, body, answer = self.log, bytes(self.body.data), bytes(self.answer.data)
        empty = self.method == "HEAD" or self.status in (204, 304)
        whole = empty or header(self.answer_headers, "content-length") == str(len(answer))
        answer_headers = [h for h in self.answer_headers if h[0].lower() != "transfer-encoding"]
        return {
            "method": self.method,
            "url": scrub(log.rules.beginning(self.url, 2000)),
            "headers": log.pairs(self.headers[:MAX_HEADERS], scrub),
            "body": scrub(self._shown(body, self.headers)),
            "status": self.status,
            "answer_headers": log.pairs(self.answer_headers[:MAX_HEADERS], scrub),
            "answer_body": scrub(self._shown(answer, self.answer_headers)),
            "exact": [
                self.url,
                self.headers,
                None if self.body.cut else base64.b64encode(body).decode(),
                self.reason,
                answer_headers,
                base64.b64encode(answer).decode(),
                (whole or self.answer.ended) and not self.answer.cut and not self.error,
            ],
        }

    def _shown(self, data: bytes, headers: list[tuple[str, str]]) -> str:
        size, encoding = len(data), header(headers, "content-encoding").lower()
        if data and encoding not in ("", "identity"):
            try:
                data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, 5 * MAX_SHOWN)
            except zlib.error:
                return f"<{size:,} bytes of {encoding[:20]}>"
        if b"\0" in data[:MAX_SHOWN]:
            return f"<{size:,} bytes>"
        text = data[: 5 * MAX_SHOWN].decode(errors="replace")
        return self.log.rules.beginning(text, MAX_SHOWN) + ("…" if len(text) > MAX_SHOWN else "")


def header(headers: list[tuple[str, str]], name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def as_text(headers: Iterable[tuple[Any, Any]]) -> list[tuple[str, str]]:
    return [(_text(name), _text(value)) for name, value in headers]


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, (bytes, bytearray)) else str(value)
