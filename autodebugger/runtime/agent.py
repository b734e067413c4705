"""The runtime's one thread, and its life: start, fork, stop."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from . import native
from .control import trust
from .control.config import Config
from .control.status import Control
from .probes.probe_folder import ProbeFolder
from .rewrite import import_hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from .control.command_queue import CommandQueue
    from .probes.manager import Probes

TICK = 0.05
_LOOK_EVERY = 0.5
"""How often it looks for debuggers that were killed."""
_PATIENCE = 2.0
"""The longest that a fork or an exit waits for a tick to end."""

_agent: Runtime | None = None
_busy = native.RLock()
"""Held for a tick, and across a fork, so that no child inherits half of a change."""
_forking: list[bool] = []
_hooked = False


class Runtime:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._control = Control(config)
        self._folder = ProbeFolder(config)
        self._probes: Probes | None = None
        self._commands: CommandQueue | None = None
        self._states: list[Any] = []
        self._complaints: set[str] = set()
        self._fault = ""
        self._looked_at = float("-inf")
        self._running = True
        self._sleep = native.Lock()
        self._sleep.acquire()

    def begin(self, delay: float = 0.0) -> None:
        native.start_thread(self._run, (delay,))

    def prepare(self) -> None:
        """Install the probes that are there already, before the program's first line."""
        self._guarded(self._follow_probes)
        if self._probes:
            self._guarded(self._probes.swap.catch_the_script)

    def forked(self) -> None:
        if self._probes:
            self._probes.forked()
        self._control = Control(self.config)
        self._commands = None
        self._sleep = native.Lock()
        self._sleep.acquire()
        # A child that is about to exec another program should leave no status file.
        self.begin(TICK)

    def end(self, *, restore: bool) -> None:
        if not self._running:
            return
        self._running = False
        self._sleep.release()
        if self._commands is not None:
            self._guarded(self._commands.close)
        if self._probes:
            if restore:
                self._guarded(self._probes.close)
            self._guarded(self._probes.outbox.flush, _PATIENCE)
        if restore and (rewriter := _rewriter()):
            self._guarded(rewriter.remove_all_layers)
        import_hook.unwatch()
        self._control.leave()

    def _run(self, delay: float) -> None:
        while not self._sleep.acquire(timeout=delay):
            with _busy:
                if self._running:
                    self._guarded(self._tick)
            delay = TICK

    def _tick(self) -> None:
        if native.monotonic() > self._looked_at + _LOOK_EVERY:
            self._looked_at = native.monotonic()
            self._guarded(self._look_for_debuggers)
            if not self._running:
                return
        self._guarded(self._follow_probes)
        # In this order, a probe's snapshots are on disk by the time that it is reported gone.
        if self._probes:
            self._guarded(self._probes.outbox.flush, TICK)
        if rewriter := _rewriter():
            self._guarded(rewriter.catch_up)
        status = self._status()
        states = [(probe["id"], probe["version"], probe["state"]) for probe in status["probes"]]
        changed, self._states = states != self._states, states
        if not self._control.trusted():
            self._complain(status)
            return
        self._control.report(status, urgent=changed)
        self._guarded(self._take_commands)
        for name, verb in self._control.asks():
            self._control.answer(name, self._answer(verb))

    def _look_for_debuggers(self) -> None:
        """Undo what killed ones left. A runtime that they attached leaves after the last."""
        visiting = self._control.is_visiting()
        alone = trust.take(self.config.control, shared=False) if visiting else None
        try:
            if self._probes:
                self._probes.remove_abandoned()
            if alone is not None:
                stop()
        finally:
            if alone is not None:
                os.close(alone)

    def _follow_probes(self) -> None:
        files = self._folder.files()
        if files and self._probes is None:
            from .probes.manager import Probes

            self._probes = Probes(self.config, self._folder)
        if self._probes:
            self._probes.sync(files)

    def _take_commands(self) -> None:
        if self._commands is None and os.path.isdir(os.path.join(self.config.control, "orders")):
            from .control.command_queue import CommandQueue

            self._commands = CommandQueue(self.config)
        if self._commands:
            self._commands.poll()

    def _complain(self, status: dict[str, Any]) -> None:
        """With no status file to say it in, say each thing once in the service's own log."""
        complaints = {*status["problems"], self._control.problem} - {""}
        for probe in status["probes"]:
            if probe["state"] not in ("waiting", "installed") or probe.get("failures"):
                complaints.add(f"Probe {probe['id']}: {probe['state']}. {probe['detail']}")
        for complaint in sorted(complaints - self._complaints):
            with suppress(OSError):
                os.write(2, f"autodebugger: {ascii(complaint)[1:-1]}\n".encode())
        self._complaints = complaints

    def _answer(self, verb: str) -> Any:
        if verb == "stop":
            stop()
        elif verb == "status":
            if self._probes:
                self._probes.outbox.flush(_PATIENCE)
            self._control.report(self._status(), urgent=True)
        elif verb == "loaded":
            from .rewrite.source_match import loaded_files

            return loaded_files()
        return {}

    def _status(self) -> dict[str, Any]:
        probes = self._probes
        problems = (self._fault, self._folder.problem, probes.outbox.problem if probes else "")
        return {
            "problems": [*filter(None, problems)],
            "refuses_probes": bool(self._folder.problem),
            "probes": probes.status() if probes else [],
        }

    def _guarded(self, step: Callable[..., object], *arguments: object) -> None:
        """A fault of ours is reported in the status, and stops neither the service nor us."""
        try:
            step(*arguments)
        except Exception as error:
            self._fault = f"The runtime failed in {step.__name__}: {error!r}"


def start(settings: Mapping[str, Any] | None = None) -> None:
    """Start the runtime, unless it is running. Only attaching gives `settings`."""
    global _agent, _hooked
    with _busy:
        if _agent is not None:
            return
        agent = Runtime(Config(settings))
        if not _hooked:
            _hooked = True
            atexit.register(_at_exit)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(
                    before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child
                )
        import_hook.watch()
        if settings is None:  # An attach has borrowed a thread of the service, and must be quick.
            agent.prepare()
        agent.begin()
        _agent = agent


def stop() -> None:
    """Restore every function and end the thread. `start` works again afterwards."""
    global _agent
    with _busy:
        agent, _agent = _agent, None
        if agent is not None:
            agent.end(restore=True)


def _rewriter() -> Any:
    """That module, if something has needed it and it has finished loading."""
    return getattr(sys.modules[f"{__package__}.rewrite"], "rewriter", None)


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
    if rewriter := _rewriter():
        rewriter.after_fork()
    if not Config.restart_after_fork:
        _agent = None
    elif _agent is not None and _agent._running:
        with suppress(RuntimeError):
            _agent.forked()
