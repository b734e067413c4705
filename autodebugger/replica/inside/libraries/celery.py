"""Celery: a task is serialized as usual, since that can fail, and reaches no broker."""

from __future__ import annotations

import functools
from typing import Any

from .. import replay

_caught: dict[str, str] = {}
"""The name of each task, by its id."""


def adapt_kombu(messaging: Any) -> None:
    def publish(
        self: Any, body: Any, priority: Any, kind: Any, encoding: Any, headers: Any, *rest: Any
    ) -> None:
        name = headers.get("task") or f"a message for {rest[1] or rest[4]}"
        _caught[headers.get("id")] = name
        given = (headers.get("argsrepr"), headers.get("kwargsrepr"))
        arguments = " ".join(text for text in given if text not in (None, "()", "[]", "{}"))
        replay.log(kind="job", what=name, detail=arguments)

    messaging.Producer._publish = publish


def adapt_backend(module: Any) -> None:
    """These connect before a task is sent, so as not to miss its result."""
    backend = getattr(module, "RedisBackend", None) or module.RPCBackend
    backend.on_task_call = lambda self, producer, task_id: None


def adapt_result(module: Any) -> None:
    usual = module.AsyncResult.get

    @functools.wraps(usual)
    def get(self: Any, *arguments: Any, **options: Any) -> Any:
        if self.id not in _caught or self.ignored:
            return usual(self, *arguments, **options)
        why = "the request waits for its result, and a replica has no worker"
        replay.log(kind="job", what=_caught[self.id], unrecorded=why)
        raise module.TimeoutError("A replica has no worker.")

    module.AsyncResult.get = module.AsyncResult.wait = get
