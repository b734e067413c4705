"""aiosqlite, which hands each step to a thread of its own. There, sqlite3's hooks record it."""

from __future__ import annotations

from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from ..trace_buffer import current
from .hooks import Hooks, call_log, end
from .places import carried


def install(hooks: Hooks, core: dict[str, Any]) -> None:
    hooks.wrap(core["Connection"], "_execute", _carrying)


def _carrying(original: Any) -> Any:
    async def execute(connection: Any, fn: Any, *arguments: Any, **keywords: Any) -> Any:
        if (log := call_log()) is not None:
            with suppress(Exception):
                context = Context()
                context.run(current.set, current.get())
                context.run(carried.set, log.places.here())
                fn = partial(context.run, fn)
        try:
            return await original(connection, fn, *arguments, **keywords)
        except BaseException as error:
            end(None, None, error)
            raise

    return execute
