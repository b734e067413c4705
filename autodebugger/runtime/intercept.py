"""Notices the one request that carries a run's secret, on any WSGI or ASGI application.

Applications are found by their signature, so no framework is named here. While nothing is
armed, nothing is wrapped.
"""

from __future__ import annotations

import gc
import hmac
import re
from collections.abc import Iterable
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any, Callable, Protocol

HEADER = b"x-autodebugger-mark"
_ENVIRON_KEY = "HTTP_X_AUTODEBUGGER_MARK"
_CLASS_DICT = type.__dict__["__dict__"].__get__


class Taker(Protocol):
    """Takes over a marked request. `app` is the outermost application, unwrapped."""

    def wsgi(self, app: Any, environ: dict[str, Any], start_response: Any) -> Any: ...

    async def asgi(self, app: Any, scope: dict[str, Any], receive: Any, send: Any) -> None: ...


_takers: dict[bytes, Taker] = {}
_undo: list[Callable[[], object]] = []


def protocol_of(app: Any) -> str | None:
    """`wsgi` or `asgi` for a function or object with that signature."""
    if type(app) is FunctionType:
        return _signature(app, 0)
    methods = (_CLASS_DICT(cls).get("__call__") for cls in type.mro(type(app)))
    return _signature(next((method for method in methods if method is not None), None), 1)


def arm(secret: str, taker: Taker, modules: Iterable[ModuleType]) -> None:
    """Give `taker` the requests marked with `secret`. `modules` may hold bare-function apps."""
    if not _takers:
        _wrap_classes()
        _wrap_functions(modules)
    _takers[secret.encode()] = taker


def disarm(secret: str) -> None:
    _takers.pop(secret.encode(), None)
    while _undo and not _takers:
        _undo.pop()()


def _signature(function: Any, skip: int) -> str | None:
    if type(function) is not FunctionType:
        return None
    code = vars(function).get("__wrapped__", function)
    code = getattr(code, "__code__", function.__code__)
    names = code.co_varnames[skip : code.co_argcount]
    if len(names) == 2 and names[1] == "start_response":
        return "wsgi"
    if len(names) == 2 and names[0] in ("environ", "env") and re.search("start|respon", names[1]):
        return "wsgi"
    return "asgi" if names == ("scope", "receive", "send") else None


def _wrap_classes() -> None:
    seen, todo = set(), [object]
    while todo:
        cls = todo.pop()
        if id(cls) not in seen:
            seen.add(id(cls))
            todo += type.__subclasses__(cls)
            method = _CLASS_DICT(cls).get("__call__")
            if protocol := _signature(method, 1):
                _wrap_method(cls, method, protocol)


def _wrap_method(cls: type, method: Any, protocol: str) -> None:
    def wsgi(self: Any, environ: Any, start_response: Any) -> Any:
        if _is_marked(environ) and (taker := _wsgi_taker(environ)):
            return taker.wsgi(_Bound(method, self), environ, start_response)
        return method(self, environ, start_response)

    def asgi(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        for name, _ in scope.get("headers", ()):
            if name == HEADER and (taker := _asgi_taker(scope)):
                return taker.asgi(_Bound(method, self), scope, receive, send)
        return method(self, scope, receive, send)

    try:
        type.__setattr__(cls, "__call__", wraps(method)(wsgi if protocol == "wsgi" else asgi))
    except TypeError:
        return  # A class that is written in C.
    _undo.append(lambda: type.__setattr__(cls, "__call__", method))


class _Bound:
    """An application object with its unwrapped `__call__`."""

    def __init__(self, method: Any, app: Any) -> None:
        self.method, self.app = method, app

    def __call__(self, *arguments: Any) -> Any:
        return self.method(self.app, *arguments)


def _wrap_functions(modules: Iterable[ModuleType]) -> None:
    """A bare function has no class to wrap, so replace it wherever a server holds it."""
    for function in [value for module in modules for value in list(vars(module).values())]:
        protocol = _signature(function, 0)
        for holder in gc.get_referrers(function) if protocol else ():
            fields = holder if type(holder) is dict else _fields(holder)
            if "__builtins__" not in fields:
                for name in [name for name, value in list(fields.items()) if value is function]:
                    _replace(fields, name, function, protocol == "wsgi")


def _fields(holder: Any) -> dict[str, Any]:
    try:
        fields = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return {}
    return fields if type(fields) is dict else {}


def _replace(fields: dict[str, Any], name: str, app: Any, is_wsgi: bool) -> None:
    def wsgi(environ: Any, start_response: Any) -> Any:
        if _is_marked(environ) and (taker := _wsgi_taker(environ)):
            return taker.wsgi(app, environ, start_response)
        return app(environ, start_response)

    async def asgi(scope: Any, receive: Any, send: Any) -> None:
        taker = _asgi_taker(scope)
        await (taker.asgi(app, scope, receive, send) if taker else app(scope, receive, send))

    fields[name] = wsgi if is_wsgi else asgi
    _undo.append(lambda: fields.__setitem__(name, app))


def _taker(mark: bytes) -> Taker | None:
    return next((t for s, t in list(_takers.items()) if hmac.compare_digest(s, mark)), None)


# The mark is taken off, so that the application neither echoes nor forwards it.


def _is_marked(environ: Any) -> bool:
    """A function may only look like an application, and get anything."""
    return issubclass(type(environ), dict) and _ENVIRON_KEY in environ


def _wsgi_taker(environ: dict[str, Any]) -> Taker | None:
    taker = _taker(environ[_ENVIRON_KEY].encode(errors="replace"))
    if taker:
        del environ[_ENVIRON_KEY]
    return taker


def _asgi_taker(scope: dict[str, Any]) -> Taker | None:
    headers = scope.get("headers", ())
    taker = _taker(next((value for name, value in headers if name == HEADER), b""))
    if taker:
        scope["headers"] = [(name, value) for name, value in headers if name != HEADER]
    return taker
