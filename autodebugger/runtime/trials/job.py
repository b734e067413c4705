"""One trial: prepared in the trial server, run in a fork of it."""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from .. import tape, weaver
from ..config import Config
from ..recorder import carry_into_pools
from .caller import AsgiCaller, WsgiCaller, errors
from .reimport import Importer
from .swap import Swapper
from .switch import Switch
from .warmth import warmth


class Bench:
    """What all trials share."""

    def __init__(self, config: Config, caller: WsgiCaller | AsgiCaller) -> None:
        self.config = config
        self.caller = caller
        self.swapper = Swapper(config.repo)
        protocol = "wsgi" if isinstance(caller, WsgiCaller) else "asgi"
        self.importer = Importer(config.repo, self.swapper, caller.app, protocol)
        self.scope: dict[str, list[int]] = {}


class Job:
    """See `service/trials.py` for the keys of `order`."""

    def __init__(self, bench: Bench, order: dict[str, Any]) -> None:
        self._bench, self._order = bench, order
        edits = {name: list(map(tuple, found)) for name, found in order["edits"].items()}
        self._conditions = [_condition(text) for text in order["conditions"]]
        self._swaps = None if order["fresh"] else bench.swapper.plan(edits)
        self._codes: dict[str, CodeType] = {}
        if order["record"] not in (None, bench.scope):
            bench.scope = order["record"]
            bench.importer.forget_reporting()
        if self._swaps is None and order["record"] is not None:
            self._codes = bench.importer.prepare_reporting(bench.scope)
        elif self._swaps is None:
            self._codes = bench.importer.prepare(edits)
        self.seconds = order["seconds"] + order["import_seconds"] * (self._swaps is None)
        self._tape: tape.Tape | None = None
        self._ran: dict[CodeType, bool] = {}
        self._importing = True

    def run(self) -> Iterator[dict[str, Any]]:
        """Report after each request, so that a later hang loses no earlier answer."""
        gc.set_threshold(100_000)
        order = self._order
        switch = Switch(order["chosen"], self._conditions)
        if order["record"] is not None:
            yield from self._recorded(switch)
            return
        if order["scout"]:
            threading.setprofile(self._notice)
            sys.setprofile(self._notice)
        yield from self._requests(switch)
        sys.setprofile(None)
        if order.get("warm_up"):
            yield {"warmth": warmth()}
        yield {"rows": switch.rows, "count": switch.count, "ran": self._functions_that_ran()}

    def _requests(self, switch: Switch) -> Iterator[dict[str, Any]]:
        caller = self._bench.caller
        start = time.perf_counter()
        self._load()
        yield {"import_seconds": time.perf_counter() - start}
        self._importing = False
        switch.count = 0
        for request in self._order["requests"]:
            if self._tape:
                self._tape.mark("request")
            start = time.perf_counter()
            errors.clear()
            status, body = caller.send(request)
            ms = (time.perf_counter() - start) * 1000
            text = errors[-1] if status >= 500 and errors else body.decode(errors="replace")
            yield {"answer": [status, text, ms]}

    def _load(self) -> None:
        bench = self._bench
        if self._swaps is not None:
            for function, code in self._swaps:
                function.__code__ = code
        elif (app := bench.importer.run(self._codes)) is not None:
            bench.caller.app = app
            bench.caller.start()

    def _recorded(self, switch: Switch) -> Iterator[dict[str, Any]]:
        bench, importer = self._bench, self._bench.importer
        tape.install_hooks()
        carry_into_pools()
        if self._swaps is not None:
            weaver.weave_many(
                {
                    bench.swapper.source(name).path: importer.instrumenter(
                        name, bench.scope
                    ).functions
                    for name in bench.scope
                },
                "recording",
            )
        self._tape = tape.Tape(importer.sites, bench.config.redaction)
        self._tape.mark("import")
        self._tape.open = not self._order["requests_only"]
        tape.current.set(self._tape)
        for report in self._requests(switch):
            self._tape.open = True
            yield report
        yield {"tape": self._tape.dump(raw=True)}

    def _notice(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call":
            self._ran[frame.f_code] = not self._importing

    def _functions_that_ran(self) -> dict[str, dict[int, bool]]:
        """By file and first line, whether each ran in a request rather than only at import."""
        if not self._order["scout"]:
            return {}
        repo = self._bench.config.repo
        names = {os.path.join(repo, name): name for name in weaver.loaded_modules(repo)}
        ran: dict[str, dict[int, bool]] = {name: {} for name in names.values()}
        real = lru_cache(None)(os.path.realpath)
        for code, in_request in list(self._ran.items()):
            if name := names.get(real(code.co_filename)):
                known = ran[name].get(code.co_firstlineno, False)
                ran[name][code.co_firstlineno] = known or in_request
        return ran


@lru_cache(20_000)
def _condition(text: str) -> CodeType:
    code: CodeType = compile(text, "<condition>", "eval")
    return code
