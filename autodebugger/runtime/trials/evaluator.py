"""Runs the debugger's Python in a frame of the marked request. Only replicas get this command.

`replica/evaluation.py` has put a call of the builtin before one statement.
"""

from __future__ import annotations

import ast
import builtins
import faulthandler
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from inspect import CO_COROUTINE
from itertools import count
from typing import Any

from ..control.config import Config
from ..recording import trace_buffer
from ..recording.edges import record_calls
from ..recording.live_recorder import carry_into_pools, recording
from ..values.safe_repr import safe_repr
from ..values.secrets import MARK

NAME = "__autodebugger_evaluate__"
WIDTH = 4000
_VALUE = "__autodebugger_value__"
_SHORTEST_SECRET = 6


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(0, 2 * WIDTH - self.tell())])
        return len(text)


class Evaluator:
    """The request's calls are recorded, which shows the values that came from secret columns."""

    def __init__(self, config: Config, command: dict[str, Any]) -> None:
        self.report: dict[str, Any] = {}
        self._command = command
        self._buffer = trace_buffer.TraceBuffer(config.redaction)
        self._hits = count(1)
        self._result: dict[str, Any] = {}
        self._names: dict[str, Any] = {}
        tree = ast.parse(command["code"], "<code>")
        if isinstance(last := tree.body[-1], ast.Expr):
            kept = ast.Assign([ast.Name(_VALUE, ast.Store())], last.value)
            tree.body[-1] = ast.copy_location(kept, last)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._code = compile(ast.fix_missing_locations(tree), "<code>", "exec", flags, True)
        carry_into_pools()
        record_calls(self._buffer, config.repo)
        vars(builtins)[NAME] = self

    def wsgi(self, app: Any, environ: dict[str, Any], start_response: Any) -> Any:
        self._begin()
        with recording(self._buffer):
            body = app(environ, start_response)
            try:
                return list(body)  # A streamed body's code is part of the request.
            finally:
                getattr(body, "close", bool)()

    async def asgi(self, app: Any, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self._begin()
        with recording(self._buffer):
            await app(scope, receive, send)

    def close(self) -> dict[str, Any]:
        return dict(self._result)

    def __call__(self) -> bool:
        """True if the code awaits: the caller must then await `awaited`."""
        if trace_buffer.current.get() is not self._buffer:
            return False
        self._result["hits"] = hit = next(self._hits)
        if hit != self._command["hit"]:
            return False
        frame = sys._getframe(1)
        # In one namespace, so that the code's comprehensions and lambdas see the locals too.
        own = dict(frame.f_locals)
        self._names = {"locals": own.copy, **frame.f_globals, **own}
        if self._code.co_flags & CO_COROUTINE:
            return True
        with self._running():
            exec(self._code, self._names)
        return False

    async def awaited(self) -> None:
        with self._running():
            await eval(self._code, self._names)

    def _begin(self) -> None:
        self._result["hits"] = 0
        self._buffer.mark("request")

    @contextmanager
    def _running(self) -> Iterator[None]:
        log = self._buffer.outgoing
        assert log
        for name, value in self._names.items():
            if type(value) is str and log.rules.hides(name, value):
                log.hide(value)
        printed, error = _Printed(), ""
        with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(printed):
            # Its thread needs no GIL, so it also ends a loop in C.
            faulthandler.dump_traceback_later(self._command["seconds"], file=nowhere, exit=True)
            try:
                yield
            except BaseException as raised:
                error = _described(raised)
            finally:
                faulthandler.cancel_dump_traceback_later()
        value = self._names.get(_VALUE)
        texts = {
            "value": safe_repr(value, log.rules, WIDTH) if _VALUE in self._names else "",
            "printed": printed.getvalue(),
            "raised": error,
        }
        sought = [*log.secrets, *map(str, log.secret_numbers)]
        for secret in sorted(sought, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                texts = {key: text.replace(secret, MARK) for key, text in texts.items()}
        shown = {key: text[: 2 * WIDTH] for key, text in texts.items()}
        self._result.update(shown, type=type(value).__name__ if texts["value"] else "")


def _described(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__
