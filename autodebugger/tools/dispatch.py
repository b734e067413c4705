"""The one way to call a tool: validate, run, redact, journal, audit."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel, Field, ValidationError

from autodebugger.journal.facts import Approval, LiveRequest, ToolCall, ToolResult
from autodebugger.journal.facts.panel import CacheHit
from autodebugger.journal.log import check_size
from autodebugger.journal.references import Basis
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import acting
from autodebugger.support.errors import AutoDebuggerError, InputError
from autodebugger.tools.audit import audit
from autodebugger.tools.guards import guarded
from autodebugger.tools.registry import Tool, find_tool, registered

Value = TypeVar("Value", bound=BaseModel)


@dataclass(frozen=True)
class Answer(Generic[Value]):
    """A tool's answer: raw as `value`, redacted JSON as `output`, journalled as `event`."""

    value: Value
    output: Any
    event: str


class Citing(BaseModel):
    """A result that rests on earlier events, which become its causal parents."""

    cites: tuple[str, ...] = Field(default=(), exclude=True)
    exact: dict[str, str] = Field(default={}, exclude=True)
    """For a field of the result that is an unchanged copy, the reference to its source."""


def dispatch(
    session: DebugSession,
    name: str | Tool,
    arguments: Mapping[str, Any],
    *,
    agent: str | None = None,
    parents: Iterable[str] = (),
    among: Mapping[str, Tool] | None = None,
) -> Answer[BaseModel]:
    """Call a tool, or the one of that name `among` some. A failure is journalled, then raised."""
    run = session.run
    agent = agent or run.leader
    plugin = "unknown"
    tool: Tool | AutoDebuggerError
    try:
        tool = find_tool(name, among) if isinstance(name, str) else name
        plugin, called = tool.plugin, tool.name
    except InputError as unknown:
        tool, called = unknown, str(name)[:100]
    try:
        check_size(arguments)
    except InputError as too_large:
        tool, arguments = too_large, {}
    before = len(run.journal.events)
    asked = run.journal.record(
        ToolCall(tool=called, plugin=plugin, arguments=dict(arguments)), agent, parents
    )
    start = time.perf_counter()

    def finish(citing: Citing, failure: BaseException | None, **result: Any) -> tuple[Any, str]:
        ms = round((time.perf_counter() - start) * 1000, 1)
        within = [
            event
            for event in run.journal.events[before:]
            if event.event_type in (Approval.TYPE, LiveRequest.TYPE, CacheHit.TYPE)
            and event.causal_parent_ids[:1] == (asked.id,)
        ]
        event = run.journal.record(
            ToolResult(tool=called, ms=ms, **result),
            agent,
            [asked.id, *(each.id for each in within), *citing.cites],
            Basis(exact=citing.exact),
        )
        audit(run, asked, within, event, failure)
        return event.payload["output"], event.id

    token = acting.set((agent, asked.id))
    try:
        if isinstance(tool, AutoDebuggerError):
            raise tool
        with guarded(session, tool, arguments):
            value = tool.function(session, **_validated(tool, arguments))
    except BaseException as error:
        kind = "interrupted" if isinstance(error, KeyboardInterrupt) else type(error).__name__
        finish(Citing(), error, error=str(error) or kind)
        raise
    finally:
        acting.reset(token)
    citing = value if isinstance(value, Citing) else Citing()
    return Answer(value, *finish(citing, None, output=value.model_dump(mode="json")))


def call(
    session: DebugSession, function: Callable[..., Value], /, *parents: str, **arguments: Any
) -> Answer[Value]:
    """`dispatch` for code that knows the tool. `parents` are the events that led to the call."""
    return cast(
        "Answer[Value]", dispatch(session, registered(function), arguments, parents=parents)
    )


def _validated(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(tool.arguments.model_validate(arguments))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        takes = ", ".join(tool.arguments.model_fields) or "no arguments"
        raise InputError(
            f"Wrong arguments for {tool.name}: {faults}.", f"It takes {takes}."
        ) from error
