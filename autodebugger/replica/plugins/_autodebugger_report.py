"""Writes a line of JSON for the session and for each test. `test_reports.py` is the other end."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
import re
import sys
from typing import Any

import pytest

# In a replica the environment is of our own making, and its secrets need not be written down.
_ENVIRONMENT = {} if "AUTODEBUGGER_REPLICA" in os.environ else dict(os.environ)
_ROOT = os.environ.get("AUTODEBUGGER_TESTS_ROOT", "") + os.sep
_REPORT = "AUTODEBUGGER_TESTS_REPORT"
_SELECTING = ("keyword", "markexpr", "deselect", "lf")
_MAX_ITEMS, _MAX_DEPTH, _MAX_TEXT = 100, 5, 2000

_compared: list[Any] = []


def pytest_configure(config: Any) -> None:
    # Taken out, so that a pytest which a test starts does not report as this one.
    if path := os.environ.pop(_REPORT, ""):
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        config.pluginmanager.register(_Reporter(path))


def pytest_assertrepr_compare(op: str, left: Any, right: Any) -> None:
    _compared[:] = [left, right] if op in ("==", "is") else []


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    report = (yield).get_result()
    if report.failed and call.excinfo:
        # On the report, it also reaches the controller from a worker of xdist.
        report.autodebugger = _failure(item, call.excinfo.value)
    _compared.clear()


def _failure(item: Any, error: BaseException) -> dict[str, Any]:
    """`frames` are the repo's own, outermost first."""
    frames, operands, trace = [], _compared[:], error.__traceback__
    while trace is not None:
        code, names = trace.tb_frame.f_code, trace.tb_frame.f_locals
        if code.co_filename.startswith(_ROOT) and "site-packages" not in code.co_filename:
            frames.append([code.co_filename[len(_ROOT) :], trace.tb_lineno, code.co_name])
        elif code.co_name in ("assertEqual", "assertAlmostEqual") and "second" in names:
            operands = [names["first"], names["second"]]
        trace = trace.tb_next
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return {
        "error": type(error).__name__,
        "asserted": isinstance(error, (AssertionError, pytest.fail.Exception))
        or hasattr(item, "dtest"),
        "frames": frames,
        "operands": [_as_data(each) for each in operands],
        "parameters": {name: _as_data(each) for name, each in parameters.items()},
    }


def _as_data(value: Any, depth: int = 0) -> Any:
    """The nearest thing in JSON."""
    kind = type(value)
    if value is None or kind is bool or (kind in (int, float) and abs(value) < 1e300):
        return value
    try:
        if kind.__name__.startswith("Approx"):
            return _as_data(value.expected, depth)
        if dataclasses.is_dataclass(kind):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            pairs = itertools.islice(value.items(), _MAX_ITEMS)
            return {str(key): _as_data(item, depth + 1) for key, item in pairs}
        if isinstance(value, (list, tuple, set, frozenset)) and depth < _MAX_DEPTH:
            items = [_as_data(item, depth + 1) for item in itertools.islice(value, _MAX_ITEMS)]
            return sorted(items, key=repr) if kind in (set, frozenset) else items
        text = value if kind is str else re.sub(r" at 0x\w+", "", repr(value))
    except Exception:
        text = f"<{kind.__name__}>"
    return text[:_MAX_TEXT]


class _Reporter:
    """Reports as it goes, so that a run which hangs or dies still names the test that did it."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._rootdir = ""

    def _note(self, kind: str, **fields: Any) -> None:
        os.write(self._file, json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def pytest_sessionstart(self, session: Any) -> None:
        self._rootdir = str(getattr(session.config, "rootpath", None) or session.config.rootdir)
        program = sys.argv[:1]
        if program[0].endswith(os.path.join("pytest", "__main__.py")):
            program = ["-m", "pytest"]
        self._note(
            "session",
            python=sys.executable,
            arguments=getattr(sys, "orig_argv", ["", *program, *sys.argv[1:]])[1:],
            cwd=str(session.config.invocation_params.dir),
            env=_ENVIRONMENT,
        )
        # Under xdist it is the workers that deselect, and they do not pass it on.
        if any(getattr(session.config.option, name, None) for name in _SELECTING):
            self.pytest_deselected()

    def pytest_deselected(self) -> None:
        self._note("deselected")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._note("start", name=nodeid, file=self._file_of(nodeid))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self._test(report, seconds=report.duration)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            raised = re.findall(r"^E +([A-Za-z_][\w.]*)(?::|$)", report.longreprtext, re.M)
            self._test(report, error=[*raised, "Error"][-2 if raised else -1], collecting=True)

    def _test(self, report: Any, **fields: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            details = report.longreprtext.replace(_ROOT, "").strip()
            message = crash.message if crash else details.rpartition("\n")[2].lstrip("E ")
            if example := re.search(r"^Expected:.*?^Got.*?$\n.*?$", details, re.M | re.S):
                message = " ".join(example[0].split())
            fields["message"] = message.replace(_ROOT, "")[:_MAX_TEXT]
            fields["details"] = details[-2 * _MAX_TEXT :]
        self._note(
            "test",
            name=report.nodeid or "collection",
            file=self._file_of(report.nodeid),
            outcome=report.outcome,
            **{**fields, **getattr(report, "autodebugger", {})},
        )

    def _file_of(self, nodeid: str) -> str:
        path = os.path.realpath(os.path.join(self._rootdir, nodeid.partition("::")[0]))
        return path.removeprefix(_ROOT)
