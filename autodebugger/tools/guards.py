"""The rules that hold for every call of a tool, whoever makes it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from autodebugger.journal.events import Event
from autodebugger.journal.hypothesis_state import HypothesisState
from autodebugger.session.debug_session import DebugSession, FailureStreak
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError, InputError, RefusedError
from autodebugger.support.plaintext import one_line
from autodebugger.tools.registry import Tool
from autodebugger.tools.stuck_flags import ADVICE, flag

FAILURES = 3


@contextmanager
def guarded(session: DebugSession, tool: Tool, arguments: Mapping[str, Any]) -> Iterator[None]:
    _take_a_remediation_for_a_fix(session.run, tool, arguments)
    with _counting_failures(session, tool, arguments):
        yield


def before_a_fix(run: Run) -> Event:
    """The reproduction that lets a fix go ahead. Raises `RefusedError` while there is none."""
    book = HypothesisState.of(run.journal.events)
    standing = book.reproduction
    if standing is None or standing.status == "failed":
        raise RefusedError(
            "No fix comes before the cause is reproduced in isolation.",
            "Reproduce it, or give skip_reproduction the reason why that cannot be done.",
        )
    return next(event for event, fact in reversed(book.reproductions) if fact is standing)


def _take_a_remediation_for_a_fix(run: Run, tool: Tool, arguments: Mapping[str, Any]) -> None:
    """It holds in an investigation, and not for somebody who only uses the tools."""
    acts = tool.plugin == "Remediation" and arguments.get("dry_run", True) is not True
    if acts and HypothesisState.of(run.journal.events).hypotheses:
        before_a_fix(run)


@contextmanager
def _counting_failures(
    session: DebugSession, tool: Tool, arguments: Mapping[str, Any]
) -> Iterator[None]:
    """The third failure is flagged, and the same calls are then refused."""
    streaks = session.failures
    streak = streaks.setdefault(tool.name, FailureStreak())
    earlier = [error for given, error in streak.calls if given == arguments]
    if earlier and len(streak.calls) >= FAILURES:
        raise InputError(
            f"{tool.name} has failed {streak.count} times, so this call is not made again. "
            f"It gave: {earlier[-1]}",
            ADVICE["failing_tool"],
        )
    try:
        yield
    except RefusedError:
        raise  # A no from the user or from a gate is no fault of the tool.
    except Exception as error:
        streak.count += 1
        streak.calls.append((arguments, str(error)))
        if streak.count == FAILURES:
            detail = f"{tool.name} failed {streak.count} times: {one_line(str(error), 300)}"
            advice = flag(session, "failing_tool", tool.name, detail)
            if isinstance(error, AutoDebuggerError):
                error.args = (f"{error} That is its third failure. {advice}",)
        raise
    streak.count = 0
    for each in [*streaks.values()]:
        each.calls.clear()
