"""A trial's side of the capture's replay, which `replica/inside/` has set up in this process."""

from __future__ import annotations

import sys
from typing import Any


def _playback() -> Any:
    return getattr(sys.modules.get("_autodebugger_replica.replay"), "playback", None)


def restart() -> None:
    if playback := _playback():
        playback.forget()
        playback.restart()


def begin(request: list[Any]) -> None:
    method, path, _, body = request
    if playback := _playback():
        playback.begin(method, path, body)


def effects() -> list[dict[str, Any]]:
    playback = _playback()
    return playback.end() if playback else []
