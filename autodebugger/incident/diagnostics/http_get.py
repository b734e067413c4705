"""GET requests to the hosts that the user has named."""

import socket
import ssl
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from autodebugger.settings import Settings
from autodebugger.settings.diagnostics import HOST_PATTERN
from autodebugger.support.errors import InputError, RefusedError

if TYPE_CHECKING:
    import httpx

MAX_BYTES = 2**20
MAX_REDIRECTS = 5

NoAnswer = Literal["", "timeout", "refused", "unresolved", "tls", "broken"]
_CAUSES: tuple[tuple[type[BaseException], NoAnswer], ...] = (
    (TimeoutError, "timeout"),
    (ConnectionRefusedError, "refused"),
    (socket.gaierror, "unresolved"),
    (ssl.SSLError, "tls"),
)


class Fetched(BaseModel, frozen=True):
    url: str
    """The last one that was asked, after redirects."""
    status: int | None = None
    failure: NoAnswer = ""
    """Why there is no whole answer."""
    detail: str = ""
    headers: dict[str, str] = {}
    body: str = ""
    truncated: bool = False
    ms: float = 0.0


def is_configured(url: str, hosts: Sequence[str]) -> bool:
    try:
        return bool(_entries(parse_url(url), hosts))
    except InputError:
        return False


def parse_url(url: str) -> "httpx.URL":
    """Read by the library that will connect, so that the guard and it see the same host."""
    import httpx

    try:
        parsed = httpx.URL(url.strip())
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"{url!r} is not a URL: {error}.") from error
    if parsed.scheme not in ("http", "https") or not parsed.raw_host or (parsed.port or 0) > 65535:
        raise InputError(f"{url!r} is not an http:// or https:// URL.")
    if parsed.userinfo:
        raise RefusedError("A URL may not hold credentials.", "Use the setting http_headers.")
    return parsed


def fetch(url: str, hosts: Sequence[str], settings: Settings, timeout: float) -> Fetched:
    """GET `url`, following redirects as far as they stay among `hosts`."""
    target = parse_url(url)
    if not _entries(target, hosts):
        raise RefusedError(
            f"{target.netloc.decode()} is not in the setting http_hosts.",
            f"It has: {', '.join(hosts) or 'none'}.",
        )
    start = time.monotonic()
    for redirects in range(MAX_REDIRECTS + 1):
        fetched, onward = _get(target, settings, start + timeout)
        if onward is None:
            break
        if not is_configured(str(onward), hosts):
            why = "its host is not configured"
        elif (target.scheme, onward.scheme) == ("https", "http"):
            why = "it leaves HTTPS"
        elif redirects == MAX_REDIRECTS:
            why = f"there were {MAX_REDIRECTS} before it"
        else:
            target = onward
            continue
        fetched = fetched.model_copy(update={"detail": f"The redirect was not followed: {why}."})
        break
    return fetched.model_copy(update={"ms": round((time.monotonic() - start) * 1000, 1)})


def _entries(url: "httpx.URL", hosts: Sequence[str]) -> list[str]:
    """Those of `hosts` that cover `url`."""
    name, port = url.host.lower(), url.port or (443 if url.scheme == "https" else 80)
    found = []
    for entry in hosts:
        if (match := HOST_PATTERN.fullmatch(entry)) and int(match["port"] or port) == port:
            host = match["host"].strip("[]").lower()
            if name == host or (host.startswith("*.") and name.endswith(host[1:])):
                found.append(entry)
    return found


def _get(
    url: "httpx.URL", settings: Settings, deadline: float
) -> "tuple[Fetched, httpx.URL | None]":
    import httpx

    from autodebugger.incident.servers import may_use_proxy, trusted

    headers = {"accept-encoding": "identity"}
    for entry in _entries(url, list(settings.http_headers)):
        headers |= settings.http_headers[entry]
    try:
        with (
            httpx.Client(
                timeout=max(deadline - time.monotonic(), 0.001),
                verify=trusted(url, settings.source_ca_file),
                trust_env=may_use_proxy(url),
            ) as client,
            client.stream("GET", url, headers=headers) as answer,
        ):
            body = bytearray()
            for chunk in answer.iter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    break
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the body never ended")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        failure = "timeout" if isinstance(error, httpx.TimeoutException) else _failure(error)
        why = str(error) or type(error).__name__
        detail = f"{url.netloc.decode()} gave no whole answer: {why}."
        return Fetched(url=str(url), failure=failure, detail=detail), None
    fetched = Fetched(
        url=str(url),
        status=answer.status_code,
        headers=dict(answer.headers),
        body=body[:MAX_BYTES].decode(answer.encoding or "utf-8", "replace"),
        truncated=len(body) > MAX_BYTES,
    )
    return fetched, answer.next_request.url if answer.next_request else None


def _failure(error: BaseException | None) -> NoAnswer:
    while error is not None:
        for kind, failure in _CAUSES:
            if isinstance(error, kind):
                return failure
        error = error.__cause__ or error.__context__
    return "broken"
