"""Jinja2: the templates that render."""

from __future__ import annotations

from typing import Any

from ..edges.call_log import CallLog
from ..edges.hooks import Hooks


def install(hooks: Hooks, names: dict[str, Any]) -> None:
    hooks.watch(names["Template"], "new_context", _rendering)


def _rendering(log: CallLog, template: Any, *_: Any, **__: Any) -> None:
    log.handling().rendering(template.filename or "<template>")
