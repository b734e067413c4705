"""Who may use the server. It can read a process's memory and write to a repo."""

import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 256 * 1024

# Any port, so that `ssh -L` works. The name is what stops DNS rebinding.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class AccessGuard:
    """The page's own files need no token: they hold nothing of a run."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        is_api = scope["path"].startswith("/api")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"cache-control": "no-store" if is_api else "no-cache"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        if refusal := self._refusal(Headers(scope=scope), is_api):
            status, error = refusal
            challenge = {"www-authenticate": "Bearer"} if status == 401 else None
            await JSONResponse({"error": error}, status, challenge)(scope, receive, send_guarded)
        else:
            await self._app(scope, receive, send_guarded)

    def _refusal(self, headers: Headers, is_api: bool) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return 403, "This server answers only to 127.0.0.1 and localhost."
        foreign = is_api and headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Requests from another origin are refused."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        if is_api and not (scheme.lower() == "bearer" and is_right):
            return 401, "Send the token of `autodebugger web` as `Authorization: Bearer TOKEN`."
        if "transfer-encoding" in headers:
            return 411, "A body needs a Content-Length."
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413, f"A body may have at most {MAX_BODY // 1024} kB."
        return None
