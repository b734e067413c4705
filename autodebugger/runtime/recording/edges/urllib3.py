"""urllib3, and so requests. For HTTPS it connects before `http.client` hears of the request."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks
from .http import Exchange, as_text
from .http_client import url_of


def install(hooks: Hooks, pools: dict[str, Any]) -> None:
    hooks.watch(pools["HTTPConnectionPool"], "_make_request", _request)


def _request(log: CallLog, _: Any, conn: Any, method: str, url: str, **options: Any) -> After:
    began = perf_counter()
    log.following.pop(id(conn), None)

    def after(_: Any, error: BaseException | None) -> None:
        if error is not None and id(conn) not in log.following:
            exchange = Exchange(log, method, url_of(conn, url))
            exchange.began = began
            exchange.finish(None, error)
            exchange.headers = as_text((options.get("headers") or {}).items())
            exchange.sends(options.get("body"))

    return after
