"""A pytest plugin that notes each test as it ends, so that a run which is cut short counts too."""

from __future__ import annotations

from typing import Any

from .plan import Plan

_PLAN = Plan.read()


def pytest_runtest_logreport(report: Any) -> None:
    if _PLAN and (report.failed or (report.passed and report.when == "call")):
        _PLAN.note("test", report.nodeid, _why(report) if report.failed else "")


def pytest_collectreport(report: Any) -> None:
    if _PLAN and report.failed:
        _PLAN.note("test", report.nodeid or "collection", _why(report))


def _why(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    message: str = crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]
    return message[:2000] or "failed"
