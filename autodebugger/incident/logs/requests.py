"""The HTTP request that a record is about, from an access log's line or from its fields."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

_METHODS = "GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS"
_LINE = re.compile(rf'\b({_METHODS}) (/[^\s"]*+)(?: HTTP/[\d.]+)?"?(?: (?:[-=]> )?([1-5]\d\d)\b)?')
_WITH_UNIT = re.compile(r"(?<![\w.])(\d{1,9}(?:\.\d+)?) ?(ms|msecs|s|us|µs)\b")
_NGINX_TIME = re.compile(r'(?:"|^ (?:\d+|-)) (\d{1,5}\.\d{3,6})(?: [\d.-]+)?$')
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?(?:e-?\d+)?) ?([a-zµ]*),?")
_ID = re.compile(r"(?<=/)(?!v\d+(?:/|$))[^/\d]*+\d[^/]*")

_METHOD_KEYS = ("method", "http.method", "http_method", "request_method", "http.request.method",
    "request.method", "req.method", "httprequest.requestmethod")  # fmt: skip
_PATH_KEYS = ("path", "url", "uri", "request_uri", "request_path", "url.path", "http.target",
    "http.url", "http.path", "request.path", "request.url", "req.url", "httprequest.requesturl",
    "route", "endpoint")  # fmt: skip
_STATUS_KEYS = ("status", "status_code", "statuscode", "http.status_code", "http.status", "code",
    "http_status", "http.response.status_code", "response.status", "res.statuscode",
    "httprequest.status")  # fmt: skip
_SECONDS = {"s": 1.0, "seconds": 1.0, "ms": 1e-3, "msecs": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DURATIONS = ("duration", "elapsed", "latency", "took", "response_time", "request_time", "time")
_DURATION_KEYS = {
    # A bare number under a name that has no unit could be in any, and is left alone.
    **dict.fromkeys((*_DURATIONS, "httprequest.latency")),
    **{f"{name}_{unit}": scale for name in _DURATIONS for unit, scale in _SECONDS.items()},
    **dict.fromkeys(("ms", "durationms", "responsetime"), 1e-3),
    "event.duration": 1e-9,
    **dict.fromkeys(("seconds", "request_time", "rt"), 1.0),
}


class RequestLine(NamedTuple):
    method: str
    path: str
    status: int | None
    seconds: float | None

    @property
    def route(self) -> str:
        """Such as `GET /orders/<*>`."""
        return f"{self.method} {_ID.sub('<*>', self.path.partition('?')[0])[:200]}"


def request_in(message: str, fields: Mapping[str, Any]) -> RequestLine | None:
    text = str(fields.get("request", message))[:4000]
    line = _LINE.search(text) if " /" in text else None
    if not (line or fields):
        return None
    method, path, status = line.groups() if line else (None, None, None)
    method, path = method or _first(fields, _METHOD_KEYS), path or _first(fields, _PATH_KEYS)
    status = status or _first(fields, _STATUS_KEYS)
    status = int(status[:3]) if re.fullmatch(r"[1-5][0-9][0-9](?:\.0)?", status) else None
    if not (path.startswith(("/", "http")) and (method or status)):
        return None
    seconds = _duration(fields)
    if seconds is None and line:
        after = text[line.end() :]
        if amount := _NGINX_TIME.search(after):
            seconds = float(amount[1])
        elif amount := _WITH_UNIT.search(after.rpartition('"')[2]):
            seconds = float(amount[1]) * _SECONDS[amount[2]]
    return RequestLine(method.upper()[:10] or "GET", path[:2000], status, seconds)


def _first(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys if fields else ():
        if key in fields:
            return str(fields[key]).rstrip(",")
    return ""


def _duration(fields: Mapping[str, Any]) -> float | None:
    for key, value in fields.items():
        if key in _DURATION_KEYS and (amount := _AMOUNT.fullmatch(str(value)[:40])):
            scale = _SECONDS.get(amount[2]) if amount[2] else _DURATION_KEYS[key]
            if scale and math.isfinite(seconds := float(amount[1]) * scale):
                return seconds
    return None
