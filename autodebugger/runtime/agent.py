"""The runtime's one thread, and its life: start, fork, stop."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from . import imports, native
from .config import Config
from .control import Control

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

TICK = 0.05
_PATIENCE = 2.0
"""The longest that a fork or an exit waits for a tick to end."""

restart_after_fork = True
"""Set to False before a fork whose child should have no thread and no status file."""

_agent: Agent | None = None
_busy = native.RLock()
"""Held for a tick, and across a fork, so that no child inherits half of a change."""
_forking: list[bool] = []
_hooked = False


class Agent:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._control = Control(config)
        self._orders: Any = None
        self._fault = ""
        self._running = True
        self._sleep = native.Lock()
        self._sleep.acquire()

    def begin(self, delay: float = 0.0) -> None:
        native.start_thread(self._run, (delay,))

    def forked(self) -> None:
        self._control = Control(self.config)
        self._orders = None
        self._sleep = native.Lock()
        self._sleep.acquire()
        # A child that is about to exec another program should leave no status file.
        self.begin(TICK)

    def end(self, *, restore: bool) -> None:
        if not self._running:
            return
        self._running = False
        self._sleep.release()
        if self._orders is not None:
            self._guarded(self._orders.close)
        if restore and (weaver := _loaded("weaver")):
            self._guarded(weaver.unweave_all)
        imports.unwatch()
        self._control.leave()

    def _run(self, delay: float) -> None:
        while not self._sleep.acquire(timeout=delay):
            with _busy:
                if self._running:
                    self._guarded(self._tick)
            delay = TICK

    def _tick(self) -> None:
        if weaver := _loaded("weaver"):
            self._guarded(weaver.catch_up)
        if self._control.trusted():
            self._guarded(self._take_orders)
            self._control.report(self._status())
            for name, verb in self._control.asks():
                self._control.answer(name, self._answer(verb))

    def _take_orders(self) -> None:
        pass

    def _answer(self, verb: str) -> Any:
        if verb == "stop":
            stop()
        elif verb == "status":
            self._control.report(self._status(), urgent=True)
        elif verb == "loaded":
            from .sources import loaded_files

            return loaded_files()
        return {}

    def _status(self) -> dict[str, Any]:
        return {"problems": [self._fault] if self._fault else [], "probes": []}

    def _guarded(self, step: Callable[[], object]) -> None:
        """A fault of ours is reported in the status, and stops neither the service nor us."""
        try:
            step()
        except Exception as error:
            self._fault = f"The runtime failed in {step.__name__}: {error!r}"


def start(settings: Mapping[str, Any] | None = None) -> None:
    """Start the runtime, unless it is running."""
    global _agent, _hooked
    if _agent is not None:
        return
    with _busy:
        agent = Agent(Config(settings))
        if not _hooked:
            _hooked = True
            atexit.register(_at_exit)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(
                    before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child
                )
        imports.watch()
        agent.begin()
        _agent = agent


def stop() -> None:
    """Restore every function and end the thread. `start` works again afterwards."""
    global _agent
    with _busy:
        agent, _agent = _agent, None
        if agent is not None:
            agent.end(restore=True)


def _loaded(name: str) -> Any:
    """A module of ours, if something has needed it and it has finished loading."""
    return getattr(sys.modules[__name__.rpartition(".")[0]], name, None)


def _at_exit() -> None:
    if _agent is not None and _busy.acquire(timeout=_PATIENCE):
        try:
            _agent.end(restore=False)
        finally:
            _busy.release()


def _before_fork() -> None:
    if _agent is not None and _busy.acquire(timeout=_PATIENCE):
        _forking.append(True)


def _in_parent() -> None:
    if _forking:
        with suppress(RuntimeError):
            _busy.release()
            _forking.pop()


def _in_child() -> None:
    global _agent, _busy
    _busy = native.RLock()
    _forking.clear()
    if weaver := _loaded("weaver"):
        weaver.after_fork()
    if not restart_after_fork:
        _agent = None
    elif _agent is not None and _agent._running:
        with suppress(RuntimeError):
            _agent.forked()
