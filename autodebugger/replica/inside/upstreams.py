"""Answers this process's HTTP calls from the capture, and logs each as an effect."""

from __future__ import annotations

import _socket
import base64
import contextlib
import errno
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from . import chance, clock, matching, replay
from .ports import LOCAL_NAMES

_CARRY_REQUESTS = ("asyncio", "anyio", "concurrent", "multiprocessing", "socketserver")
_used: dict[int, set[int]] = {}
"""By the start of the request, the recorded calls that it has had."""
_pollers: set[int] = set()
_lock = threading.RLock()


class UpstreamAnswer(NamedTuple):
    """What the upstream did. `replica/replay.py` lists the failures."""

    call: str
    status: int = 0
    reason: str = ""
    headers: Iterable[Iterable[str]] = ()
    body: bytes = b""
    failure: str = ""
    """Why nothing comes after `body`, or instead of an answer; empty if the answer is whole."""
    error: str = ""
    """The name of the exception that the live call ended in."""
    message: str = ""
    seconds: float = 0.0
    """How long to wait first."""

    def wire(self) -> bytes:
        """The answer as HTTP/1.1, as far as it was recorded."""
        lines = [f"HTTP/1.1 {self.status} {self.reason}", *(": ".join(h) for h in self.headers)]
        body, empty = self.body, self.call.startswith("HEAD ") or self.status in (204, 304)
        if not empty and not any(line.lower().startswith("content-length:") for line in lines):
            lines.append("Transfer-Encoding: chunked")
            body = b"%x\r\n%s\r\n" % (len(body), body) if body else b""
            body += b"" if self.failure else b"0\r\n\r\n"
        return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace") + body

    def give_up(self) -> str:
        """The application wants more than there is. Gives the message of the error to raise."""
        if self.failure == "unread":
            why = "the live request did not read this much of the answer"
        elif self.failure == "waiting":
            why = "the live request stopped waiting for the answer"
        else:
            return self.message
        replay.log(kind="http", what=self.call, unrecorded=why)
        return f"A replica has no answer to {self.call}: {why}"


class UpstreamRequest(NamedTuple):
    """A request as it would have gone over the wire."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes


def parse(data: bytes, origin: str) -> UpstreamRequest | None:
    """`None` until all of it is there."""
    head, blank, body = data.partition(b"\r\n\r\n")
    if not blank:
        return None
    first, *lines = head.decode("latin-1").split("\r\n")
    method, target, _ = first.split(" ", 2)
    headers = [(name, value.strip()) for name, _, value in (each.partition(":") for each in lines)]
    named = {name.lower(): value for name, value in headers}
    if "transfer-encoding" in named:
        if not body.endswith(b"0\r\n\r\n"):
            return None
        chunks, start = [], 0
        while (end := body.find(b"\r\n", start)) > 0 and (size := int(body[start:end], 16)):
            chunks.append(body[end + 2 : end + 2 + size])
            start = end + size + 4
        body = b"".join(chunks)
    elif len(body) < int(named.get("content-length") or 0):
        return None
    return UpstreamRequest(method, origin + target if target[:1] in "/*" else target, headers, body)


def is_open(host: str, port: int) -> bool:
    """Whether the replica may really connect there: to itself, or to what the user allowed."""
    plan, host = replay.plan, host.strip("[]")
    if host in LOCAL_NAMES and port in (*plan.ports, plan.live_port):
        return True
    if any(port == allowed for _, allowed in plan.allowed):
        with contextlib.suppress(OSError):
            return any(
                [each[4][0], port] in plan.allowed for each in _socket.getaddrinfo(host, port)
            )
    return False


def connect(origin: str) -> UpstreamAnswer | None:
    """The failure, if the live request's next call to `origin` never got a connection."""
    with _lock:
        for number, call in _left():
            if matching.origin_of(call["url"]) == matching.origin_of(origin):
                name, same = _named(call["method"], call["url"]), matching.Comparison([], [], {})
                return None if call["connected"] else _take(number, name, same)
    return None


def answer(sent: UpstreamRequest) -> UpstreamAnswer:
    """The recorded answer. Each is given once in a request: a second charge is a new call."""
    name, capture, position = _named(sent.method, sent.url), replay.capture(), replay.position()
    ours = matching.fields_of(*sent)
    drawn = list(chance.spellings()), chance.characters()
    now = (position.began + position.offset) / 1e9, clock.seconds()
    with _lock:
        left, nearest, why = dict(_left()), None, "no such call was recorded"
        for number, call in enumerate(capture["calls"]):
            if (call["method"], call["request"]) != (sent.method, position.request):
                continue
            if not call["connected"]:
                continue
            body = base64.b64decode(call["body"] or "")
            recorded = matching.fields_of(call["method"], call["url"], call["headers"], body)
            luck = matching.Chance(*drawn, now, call["during"])
            found = matching.compare(ours, recorded, luck, call["loose"])
            if {"the host", "the path"} & {*found.different}:
                continue
            if call["body"] is None:
                why = "the recorded call's body was streamed or too large, so it cannot be compared"
            elif not found.different and number in left:
                return _take(number, name, found)
            elif nearest is None or len(found.different) < len(nearest):
                nearest = found.different
                why = f"it differs from the recorded call in {', '.join(nearest[:3])}"
                why = why if nearest else "the live request made this call less often"
    when = _when()
    if when != "background":
        replay.log(kind="http", what=name, unrecorded=why, at_start=when == "start")
    refused = f"{os.strerror(errno.ECONNREFUSED)}: a replica has no answer to {name}"
    return UpstreamAnswer(name, failure="refused", message=refused)


def _left() -> list[tuple[int, dict[str, Any]]]:
    _, began, request, _ = replay.position()
    if began not in _used:
        _used.clear()
    used = _used.setdefault(began, set())
    calls = enumerate(replay.capture()["calls"])
    return [(n, call) for n, call in calls if call["request"] == request and n not in used]


def _take(number: int, name: str, found: matching.Comparison) -> UpstreamAnswer:
    call, position = replay.capture()["calls"][number], replay.position()
    _used.setdefault(position.began, set()).add(number)
    replay.log(
        kind="http",
        what=name,
        detail=str(call["status"] or call["error"]),
        at_start=not position.began,
        call=number,
        random=found.random,
    )
    body = base64.b64decode(call["answer_body"])
    for theirs, ours in found.renamed.items():  # An upstream echoes the ids that it is given.
        body = body.replace(theirs.encode(), ours.encode())
    return UpstreamAnswer(
        name,
        call["status"],
        call["reason"],
        call["answer_headers"],
        body,
        call["failure"],
        call["error"],
        call["message"],
        call["wait"],
    )


def _named(method: str, url: str) -> str:
    """Without the query and the login, where keys are."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].removesuffix(":443" if url[4] == "s" else ":80")
    return f"{method} {parts.scheme}://{host}{parts.path}"


def _when() -> str:
    """`start`, `request`, or `background` for a thread that reports errors or polls by itself."""
    thread, frame, in_request = threading.current_thread(), sys._getframe(), False
    if not replay.position().began:
        if thread.daemon:
            _pollers.add(id(thread))
        return "start"
    while frame.f_back and "environ" not in frame.f_code.co_varnames[:2]:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("importlib._bootstrap"):
            return "start"  # The live service had done this import before the request came.
        if module.partition(".")[0] in _CARRY_REQUESTS:
            return "request"
        in_request |= replay.is_the_repos(frame.f_code.co_filename) and id(thread) not in _pollers
        frame = frame.f_back
    return "request" if in_request or frame.f_back or not thread.daemon else "background"
