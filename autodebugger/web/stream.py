"""A run as server-sent events. However many watch, its journal is read once each beat."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

from starlette.concurrency import run_in_threadpool

from autodebugger.support.errors import InputError
from autodebugger.web.archive import Followed
from autodebugger.web.run_manager import WORKING, RunManager
from autodebugger.web.shapes import RunDetail

BEAT_SECONDS = 0.2
_FRAMES_AT_ONCE = 500


class Streams:
    def __init__(self, manager: RunManager) -> None:
        self._manager = manager
        self._looks: WeakKeyDictionary[Followed, tuple[float, asyncio.Future[RunDetail]]]
        self._looks = WeakKeyDictionary()

    async def frames(
        self, run: Followed, state: RunDetail, sent: int, follow: bool
    ) -> AsyncIterator[bytes]:
        """The events past the first `sent`. After each batch, the run's state if it changed."""
        told = None
        while True:
            while sent < state.events:
                batch = run.frames[sent : min(state.events, sent + _FRAMES_AT_ONCE)]
                sent += len(batch)
                yield b"".join(batch)
            if state != told:
                told = state
                yield f"event: run\ndata: {state.model_dump_json()}\n\n".encode()
            if not follow and state.status not in WORKING:
                return
            since = time.monotonic()
            # All viewers wake together, so the first one's look serves the rest.
            await asyncio.sleep(BEAT_SECONDS - since % BEAT_SECONDS)
            state = await self._look(run, since)

    async def _look(self, run: Followed, since: float) -> RunDetail:
        if run not in self._looks or self._looks[run][0] < since:
            look = asyncio.ensure_future(run_in_threadpool(self._manager.describe, run))
            self._looks[run] = time.monotonic(), look
        return await asyncio.shield(self._looks[run][1])


def events_seen(last_event_id: str, state: RunDetail) -> int:
    match = re.fullmatch(r"(?:e(\d{1,12}))?", last_event_id)
    if match is None or int(match[1] or 0) > state.events:
        raise InputError(f"The run has no event {last_event_id[:40]!r} to go on from.")
    return int(match[1] or 0)
