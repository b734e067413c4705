"""Django's ORM. Its driver records the statements; this notes the line that built each queryset."""

from __future__ import annotations

from typing import Any

from .call_log import CallLog
from .hooks import After, Hooks


def install(hooks: Hooks, query: dict[str, Any]) -> None:
    hooks.watch(query["QuerySet"], "__init__", _new)
    hooks.watch(query["QuerySet"], "_clone", _clone)


def _new(log: CallLog, queryset: Any, *_: Any, **__: Any) -> None:
    log.places.note_built(queryset)


def _clone(log: CallLog, queryset: Any) -> After:
    return lambda clone, error: None if error else log.places.note_cloned(clone, queryset)
