"""The one way to call a tool: validate, run, redact, journal."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel, ValidationError

from autodebugger.errors import AutoDebuggerError, InputError
from autodebugger.journal.facts import ToolCall, ToolResult
from autodebugger.tools.registry import Tool, find_tool
from autodebugger.tools.run import Run, acting

Value = TypeVar("Value", bound=BaseModel)


@dataclass(frozen=True)
class Answer(Generic[Value]):
    """A tool's answer: raw as `value`, redacted JSON as `output`, journalled as `event`."""

    value: Value
    output: Any
    event: str


def dispatch(
    run: Run,
    name: str,
    arguments: Mapping[str, Any],
    *,
    agent: str | None = None,
    parents: Iterable[str] = (),
) -> Answer[BaseModel]:
    """Call a tool by name. A failure is journalled too, and then raised."""
    agent = agent or run.leader
    plugin = "unknown"
    tool: Tool | AutoDebuggerError
    try:
        tool = find_tool(name)
        plugin = tool.plugin
    except InputError as unknown:
        tool = unknown
    asked = run.journal.record(
        ToolCall(tool=name, plugin=plugin, arguments=dict(arguments)), agent, parents
    )
    start = time.perf_counter()

    def finish(**result: Any) -> tuple[Any, str]:
        ms = round((time.perf_counter() - start) * 1000, 1)
        event = run.journal.record(ToolResult(tool=name, ms=ms, **result), agent, [asked.id])
        return event.payload["output"], event.id

    token = acting.set((agent, asked.id))
    try:
        if isinstance(tool, AutoDebuggerError):
            raise tool
        value = tool.function(run, **_validated(tool, arguments))
    except BaseException as error:
        finish(error=str(error) or type(error).__name__)
        raise
    finally:
        acting.reset(token)
    return Answer(value, *finish(output=value.model_dump(mode="json")))


def call(
    run: Run, function: Callable[..., Value], /, *parents: str, **arguments: Any
) -> Answer[Value]:
    """`dispatch` for code that knows the tool. `parents` are the events that led to the call."""
    return cast("Answer[Value]", dispatch(run, function.__name__, arguments, parents=parents))


def _validated(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(tool.arguments.model_validate(arguments))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        takes = ", ".join(tool.arguments.model_fields) or "no arguments"
        raise InputError(
            f"Wrong arguments for {tool.name}: {faults}.", f"It takes {takes}."
        ) from error
