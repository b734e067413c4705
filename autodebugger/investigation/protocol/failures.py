"""A tool that keeps failing: the third failure is flagged, and the same calls are then refused."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from autodebugger.errors import AutoDebuggerError, InputError, RefusedError
from autodebugger.investigation.protocol import stuck
from autodebugger.plaintext import one_line
from autodebugger.tools.registry import Tool, guard
from autodebugger.tools.run import Run, per_run


@dataclass
class _Streak:
    """One tool's failures since it last worked."""

    count: int = 0
    calls: list[tuple[Mapping[str, Any], str]] = field(default_factory=list)
    """The arguments and the error of those since any tool worked, which may have mended it."""


@per_run
def _streaks(run: Run) -> Iterator[dict[str, _Streak]]:
    yield {}


@guard
@contextmanager
def _watch(run: Run, tool: Tool, arguments: Mapping[str, Any]) -> Iterator[None]:
    streaks = _streaks(run)
    streak = streaks.setdefault(tool.name, _Streak())
    earlier = [error for given, error in streak.calls if given == arguments]
    if earlier and len(streak.calls) >= stuck.FAILURES:
        raise InputError(
            f"{tool.name} has failed {streak.count} times, so this call is not made again. "
            f"It gave: {earlier[-1]}",
            stuck.ADVICE["failing_tool"],
        )
    try:
        yield
    except RefusedError:
        raise  # A no from the user or from a gate is no fault of the tool.
    except Exception as error:
        streak.count += 1
        streak.calls.append((arguments, str(error)))
        if streak.count == stuck.FAILURES:
            detail = f"{tool.name} failed {streak.count} times: {one_line(str(error), 300)}"
            advice = stuck.flag(run, "failing_tool", tool.name, detail)
            if isinstance(error, AutoDebuggerError):
                error.args = (f"{error} That is its third failure. {advice}",)
        raise
    streak.count = 0
    for each in [*streaks.values()]:
        each.calls.clear()
