"""Django and its REST framework: the URL pattern, the templates, and what becomes a response."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from ..edges.call_log import CallLog
from ..edges.hooks import After, Hooks
from .handling import note_exception

_WILD = ("<", "(", "[", "*", "+")


def install(hooks: Hooks, names: dict[str, Any]) -> None:
    module: Any = sys.modules[names["__name__"]]
    if module.__name__ == "django.template.base":
        hooks.watch(module.Template, "_render", _rendering)
    elif module.__name__ == "rest_framework.views":
        hooks.watch(module.APIView, "handle_exception", note_exception)
    else:
        hooks.watch(module.BaseHandler, "resolve_request", _resolving)
        hooks.watch(module.BaseHandler, "process_exception_by_middleware", note_exception)
        errors: Any = sys.modules["django.core.handlers.exception"]
        hooks.watch(errors, "response_for_exception", note_exception)


def _resolving(log: CallLog, handler: Any, request: Any) -> After:
    return lambda match, error: None if error else _resolved(log, match, request)


def _resolved(log: CallLog, match: Any, request: Any) -> None:
    resolver = sys.modules["django.urls"].get_resolver(getattr(request, "urlconf", None))
    parameters = {**dict(enumerate(match.args)), **getattr(match, "captured_kwargs", match.kwargs)}
    fitting = [*_fitting(resolver, request.path_info[1:], "")] if parameters else []
    first = next((n for n, (_, view) in enumerate(fitting) if view is match.func), len(fitting))
    shadows = [
        (pattern, _view(view, request))
        for pattern, view in fitting[first + 1 :]
        if view is not match.func and not any(mark in pattern for mark in _WILD)
    ]
    route = match.route.rstrip("$")
    log.handling().matched(route, _view(match.func, request), parameters, shadows)


def _fitting(resolver: Any, path: str, prefix: str) -> Iterator[tuple[str, Any]]:
    """By the expressions alone: a converter is the user's code."""
    for each in resolver.url_patterns:
        if found := each.pattern.regex.search(path):
            pattern = prefix + str(each.pattern).lstrip("^")
            if hasattr(each, "url_patterns"):
                yield from _fitting(each, path[found.end() :], pattern)
            else:
                yield pattern, each.callback


def _view(callback: Any, request: Any) -> Any:
    """Of a class-based view, its own method for this request, or else the class."""
    cls = getattr(callback, "cls", None) or getattr(callback, "view_class", None)
    if cls is None:
        return callback
    verb = request.method.lower()
    method = vars(cls).get((getattr(callback, "actions", None) or {}).get(verb, verb))
    return method if getattr(method, "__module__", "") == cls.__module__ else cls


def _rendering(log: CallLog, template: Any, *_: Any, **__: Any) -> None:
    log.handling().rendering(str(template.origin.name))
