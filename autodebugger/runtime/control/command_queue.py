"""Orders from the debugger to wait for a marked request: to record it, or to run code in it.

An order is `<control>/orders/<id>.order`. Each process that it names answers with
`<id>.<pid>.ready`, and once the order is deleted, with `<id>.<pid>.done`. An order that expires is
dropped with no answer, and so is one whose debugger no longer has the folder locked.
"""

from __future__ import annotations

import json
import os
from typing import Any

from .. import native
from . import trust
from .config import Config
from .status import host, write_answer

FORMAT = 1


class CommandQueue:
    """Polled by the runtime's thread. It imports the machinery only when an order comes."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._folder = os.path.join(config.control, "orders")
        self._open: dict[str, tuple[dict[str, Any], Any]] = {}
        self._seen: set[str] = set()

    def poll(self) -> None:
        try:
            given = {name[:-6] for name in os.listdir(self._folder) if name.endswith(".order")}
        except OSError:
            given = set()
        for name, (command, _) in list(self._open.items()):
            if name not in given:
                self._answer(command, "done", self._finish(name))
            elif self._is_void(command):
                self._finish(name)
        for name in given - self._seen:
            self._take(name)
        self._seen = given

    def close(self) -> None:
        for name in list(self._open):
            self._finish(name)

    def _is_void(self, command: dict[str, Any]) -> bool:
        abandoned = command.get("held_by") == host() and trust.is_abandoned(self._folder)
        return abandoned or bool(command["expires"] < native.now())

    def _take(self, name: str) -> None:
        command: dict[str, Any] = {"id": name}
        try:
            with open(os.path.join(self._folder, f"{name}.order"), encoding="utf-8") as file:
                command.update(json.load(file))
            if command["format"] != FORMAT:
                raise ValueError("the service runs another version of the runtime; restart it")
            if not self._is_void(command):
                self._answer(command, "ready", self._start(name, command))
        except Exception as error:
            self._answer(command, "ready", _failure(error))

    def _start(self, name: str, command: dict[str, Any]) -> dict[str, Any]:
        from ..recording import intercept
        from ..rewrite import heap

        if self._open:
            raise RuntimeError("another debugger is recording in this process; try again")
        taker: Any
        if command["kind"] == "record":
            from ..recording.live_recorder import LiveRecorder

            taker = LiveRecorder(self._config, command)
        elif command["kind"] == "evaluate":
            from ..trials.evaluator import Evaluator

            taker = Evaluator(self._config, command)
        else:
            from ..trials.server import Fork

            taker = Fork(self._config, command)
        self._open[name] = command, taker
        intercept.arm(command["secret"], taker, heap.loaded_modules(self._config.repo).values())
        return dict(taker.report)

    def _finish(self, name: str) -> dict[str, Any]:
        from ..recording import intercept

        command, taker = self._open.pop(name)
        intercept.disarm(command["secret"])
        try:
            return dict(taker.close())
        except Exception as error:
            return _failure(error)

    def _answer(self, command: dict[str, Any], state: str, answer: dict[str, Any]) -> None:
        if os.getpid() not in command.get("pids", [os.getpid()]):
            return  # Nobody waits for this process, so nobody would delete its answer.
        write_answer(os.path.join(self._folder, f"{command['id']}.{os.getpid()}.{state}"), answer)


def _failure(error: Exception) -> dict[str, Any]:
    return {"error": f"{type(error).__name__}: {error}"}
