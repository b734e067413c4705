"""Starlette, and so FastAPI: a background task belongs to its request, but follows the answer."""

from __future__ import annotations

import functools
from typing import Any

from .. import replay


def adapt(responses: Any) -> None:
    def replace(cls: Any) -> None:
        usual = cls.__call__

        @functools.wraps(usual)
        async def call(self: Any, scope: Any, receive: Any, send: Any) -> None:
            if getattr(self, "background", None) is None:
                await usual(self, scope, receive, send)
                return
            replay.log(busy=1)
            try:
                await usual(self, scope, receive, send)
            finally:
                replay.log(busy=-1)

        cls.__call__ = call

    for name in ("Response", "StreamingResponse", "FileResponse"):
        replace(getattr(responses, name))
