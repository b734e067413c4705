"""JSON over HTTP from a server that the user has named: Prometheus, Loki or Elasticsearch."""

import json
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import httpx

from autodebugger.settings import Settings
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.plaintext import one_line

System = Literal["prometheus", "loki", "elasticsearch"]

MAX_BYTES = 64 * 2**20
_ATTEMPTS = 3
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1")
_BUSY = (429, 502, 503)


@dataclass(frozen=True)
class SourceServer:
    """A query that the server refuses is an `InputError`; any other failure is unreachable."""

    system: System
    timeout: float
    client: httpx.Client = field(repr=False)

    def __str__(self) -> str:
        address = self.client.base_url.copy_with(userinfo=b"")
        return f"{self.system.title()} at {str(address).rstrip('/')}"

    def ask(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        """Send a request, and again if the server says that it is busy, within the timeout."""
        deadline = time.monotonic() + self.timeout
        for attempt in range(1, _ATTEMPTS + 1):
            answer, body = self._exchange(method, path, request, deadline)
            asked = answer.headers.get("retry-after", "")
            pause = float(asked) if asked.isdecimal() else 0.2 * attempt
            out_of_time = attempt == _ATTEMPTS or time.monotonic() + pause >= deadline
            if answer.status_code not in _BUSY or out_of_time:
                break
            time.sleep(pause)
        try:
            document = json.loads(body)
        except (ValueError, RecursionError):
            document = None
        if not answer.is_success:
            raise self._failure(answer, _reason(document) or body[:1000].decode(errors="replace"))
        if not isinstance(document, dict):
            raise self._foreign()
        return document

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around code that takes an answer apart, which may not have the documented shape."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise self._foreign() from error

    def _exchange(
        self, method: str, path: str, request: Mapping[str, Any], deadline: float
    ) -> tuple[httpx.Response, bytes]:
        body = bytearray()
        try:
            left = max(deadline - time.monotonic(), 0.05)
            # Without the slash, httpx takes the `eu:` of `eu:logs/_search` for a scheme.
            with self.client.stream(method, f"/{path}", timeout=left, **request) as answer:
                for chunk in answer.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise InputError(
                            f"{self} answered with more than {MAX_BYTES >> 20} MB.",
                            "Narrow the query or the time.",
                        )
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the body never ended")
        except httpx.TimeoutException as error:
            raise UnreachableError(
                f"{self} did not answer in {self.timeout:g} s.",
                "Narrow the query, or raise source_timeout.",
            ) from error
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"The query cannot be sent to {self}: {error}.") from error
        except httpx.HTTPError as error:
            setting = "source_ca_file" if "CERTIFICATE" in str(error) else f"{self.system}_url"
            raise UnreachableError(
                f"{self} cannot be reached: {str(error).rstrip('.')}.", f"Check {setting}."
            ) from error
        return answer, bytes(body)

    def _failure(self, answer: httpx.Response, reason: str) -> Exception:
        status, system = answer.status_code, self.system
        said = f"{status}: {one_line(reason, 400).rstrip('.') or answer.reason_phrase}."
        if status in (401, 403):
            tenant = " With several tenants, set loki_tenant." if system == "loki" else ""
            return UnreachableError(
                f"{self} refused the credentials with {said}",
                f"Set {system}_token, or {system}_user and {system}_password.{tenant}",
            )
        if status in (400, 413, 414, 422):
            return InputError(f"{self} refused the query with {said}")
        if answer.has_redirect_location:
            # Following it would take the credentials to a place that the user did not name.
            target = one_line(answer.headers["location"], 200)
            return UnreachableError(f"{self} redirects to {target}.", f"Correct {system}_url.")
        return UnreachableError(f"{self} answered {said}")

    def _foreign(self) -> UnreachableError:
        return UnreachableError(
            f"The answer of {self} is not one of that system's API.",
            f"Check {self.system}_url: it may lead to a login page or another server.",
        )


@contextmanager
def connect(settings: Settings, system: System) -> Iterator[SourceServer]:
    url, token, user, password = (
        getattr(settings, f"{system}_{name}") for name in ("url", "token", "user", "password")
    )
    if not url:
        raise InputError(f"No {system.title()} is configured.", f"Set AD_{system.upper()}_URL.")
    headers = {"Accept": "application/json"}
    if system == "loki":
        # Otherwise each line's own metadata is among its labels, and makes a stream of it.
        headers["X-Loki-Response-Encoding-Flags"] = "categorize-labels"
        headers |= {"X-Scope-OrgID": settings.loki_tenant} if settings.loki_tenant else {}
    if system == "elasticsearch" and settings.elasticsearch_api_key:
        headers["Authorization"] = f"ApiKey {settings.elasticsearch_api_key.get_secret_value()}"
    elif token:
        headers["Authorization"] = f"Bearer {token.get_secret_value()}"
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise InputError(
            f"A token or tenant of {system.title()} has a character that HTTP forbids."
        )
    basic = (user, password.get_secret_value() if password else "") if user else None
    try:
        client = httpx.Client(
            base_url=url,
            headers=headers,
            auth=basic,
            verify=trusted(httpx.URL(url), settings.source_ca_file),
            trust_env=may_use_proxy(httpx.URL(url)),
        )
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        raise InputError(
            f"Cannot connect to {system.title()}: {error}.", f"Check {system}_url and any proxy."
        ) from error
    with client:
        yield SourceServer(system, settings.source_timeout, client)


def may_use_proxy(url: httpx.URL) -> bool:
    """The environment's proxy cannot reach this machine's loopback."""
    return not _LOOPBACK.fullmatch(url.host)


def trusted(url: httpx.URL, ca_file: Path | None) -> ssl.SSLContext:
    """The system's authorities, and the user's own."""
    if url.scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Spares loading the system's authorities.
    context = ssl.create_default_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise InputError(
                f"Cannot read certificates from {ca_file}: {error.strerror}.",
                "source_ca_file must name a PEM file.",
            ) from error
    return context


def _reason(document: Any) -> str:
    """Prometheus gives `error` as text, and Elasticsearch as an object with root causes."""
    error = (document.get("error") or document.get("message")) if isinstance(document, dict) else ""
    if isinstance(error, dict):
        causes = error.get("root_cause")
        # A search that fails while the shards' answers are merged has no root cause.
        cause = causes[0] if isinstance(causes, list) and causes else error.get("caused_by", error)
        return f"{cause.get('type')}: {cause.get('reason')}" if isinstance(cause, dict) else ""
    return str(error or "")
