"""Makes a pytest session a WSGI service: a request runs tests. `harness.py` is the other end."""

from __future__ import annotations

import builtins
import importlib
import json
import logging
import os
import sys
from types import ModuleType
from typing import Any
from wsgiref.simple_server import make_server

import pytest
from _pytest.runner import runtestprotocol

_IS_ENABLED = logging.Logger.isEnabledFor
_SWITCHED_OFF = {"numprocesses": 0, "dist": "no", "lf": False, "stepwise": False, "usepdb": False}
_order = os.environ.pop("AUTODEBUGGER_TESTS_HARNESS", "")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Any:
    if _order:
        early_config.known_args_namespace.cov_source = []  # Its tracer would displace ours.
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Any:
    global _order
    order, _order = _order, ""
    if order:
        vars(config.option).update(_SWITCHED_OFF, pyargs=False)
        config.pluginmanager.register(ServedTests(**json.loads(order)))
    yield


class ServedTests:
    """Collects only `files`, and runs nothing until it is asked."""

    def __init__(self, port: str, files: list[str]) -> None:
        self._port = int(port)
        self._files = files
        self._session: Any = None
        self._items: dict[str, Any] = {}
        self._reports: list[Any] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> bool:
        self._session = session
        # pytest rewrites the files that it is given, and would then load no edit of them.
        if not session.config.getoption("doctestmodules", False):
            getattr(session.config.pluginmanager.rewrite_hook, "set_session", id)(session)
        root = os.environ["AUTODEBUGGER_TESTS_ROOT"]
        items = session.perform_collect([os.path.join(root, name) for name in self._files])
        self._items = {item.nodeid: item for item in items}
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        make_server("127.0.0.1", self._port, self).serve_forever()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool:
        # Formatting a traceback costs more than most tests.
        item.repr_failure = item._repr_failure_py = lambda *_, **__: "failed"
        doctest = getattr(item, "dtest", None)
        names = dict(doctest.globs) if doctest else {}
        runtestprotocol(item, log=False)
        if doctest:
            doctest.globs.update(names)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Any:
        self._reports.append((yield).get_result())

    def autodebugger_import_again(self) -> None:
        """The trial server has dropped the repo's modules, and wants the tests to use new ones."""
        config = self._session.config
        if getattr(builtins, "__autodebugger_on__", lambda: None)():
            # For a recording, the tests come from the usual loader, which makes them report.
            sys.meta_path[:] = [f for f in sys.meta_path if "Rewriting" not in type(f).__name__]
        for _, plugin in config.pluginmanager.list_name_plugin():
            if isinstance(plugin, ModuleType) and plugin.__name__ not in sys.modules:
                _run_again(plugin)
        importlib.invalidate_caches()
        self.pytest_collection(self._session)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> list[bytes]:
        logging.Logger.isEnabledFor = _IS_ENABLED  # type: ignore[method-assign]
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        goal = json.loads(environ.get("HTTP_X_GOAL") or "{}")
        status, text = self._answer(json.loads(body)["tests"], goal) if body else (404, "")
        start_response(f"{status} Tested", [("Content-Type", "text/plain; charset=utf-8")])
        return [text.encode(errors="replace")]

    def _answer(self, names: list[str], goal: dict[str, Any]) -> tuple[int, str]:
        wanted = goal.get("wanted", True)
        for name in names:
            failure = self._failure(name)
            if failure and not _is_past(failure, goal):
                return _failed(failure, goal, first=name == names[0])
        return 200, json.dumps(wanted)

    def _failure(self, name: str) -> dict[str, Any] | None:
        self._reports.clear()
        if item := self._items.get(name):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        if item and all(report.passed for report in self._reports):
            return None
        known = (r.autodebugger for r in self._reports if hasattr(r, "autodebugger"))
        return next(known, {"error": "NotRun", "asserted": True, "frames": [], "operands": []})


def _run_again(conftest: ModuleType) -> None:
    """pytest keeps the module and its fixtures, so it is their globals that are renewed."""
    sys.modules[conftest.__name__] = conftest
    with open(conftest.__file__ or "", "rb") as file:
        exec(compile(file.read(), file.name, "exec", dont_inherit=True), vars(conftest))


def _is_past(failure: dict[str, Any], goal: dict[str, Any]) -> bool:
    """Whether the test now fails further down, where that is all that was asked for."""
    if not (goal.get("past") and failure["frames"]):
        return False
    (*where, line, function), (*then, old_line, old) = failure["frames"][0], goal["frames"][0]
    return bool((where, function) == (then, old) and line > old_line)


def _failed(failure: dict[str, Any], goal: dict[str, Any], first: bool) -> tuple[int, str]:
    """The assertion that failed before answers what it got. Any other one is a 417."""
    function = failure["frames"][-1][2] if failure["frames"] else "the test"
    text = f"{failure['error']} in {function}"
    again = first and failure["frames"][-1:] == goal.get("frames", [])[-1:]
    if not goal or not failure["asserted"] or (again and not goal["asserted"]):
        return 500, text
    if again and goal["got"] is None and failure["error"] != "NotRun":
        return 200, "false"
    if again and failure["operands"] and failure["operands"][goal["got"]] != goal["wanted"]:
        return 200, json.dumps(failure["operands"][goal["got"]])
    return 417, text
