"""Django's ORM. Its driver records the statements; this notes the line that built each queryset."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import Any

from .hooks import Hooks, call_log


def install(hooks: Hooks, query: dict[str, Any]) -> None:
    hooks.wrap(query["QuerySet"], "_clone", _noting)
    hooks.wrap(import_module("django.db.models.manager").BaseManager, "get_queryset", _noting)


def _noting(original: Any) -> Any:
    """This runs several times a query, so it does without the general hook."""

    def build(source: Any) -> Any:
        queryset = original(source)
        if (log := call_log()) is not None:
            with suppress(Exception):
                log.places.note_built(queryset, source)
        return queryset

    return build
