"""The MCP server on standard input and output.

The protocol has a thread to itself. Tools run one at a time on the main thread, where a signal,
a cancellation or the client's going away interrupts them as Ctrl-C would, so that they clean up.
"""

import asyncio
import io
import os
import queue
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any, TextIO

import anyio
from mcp import McpError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from autodebugger.jobs.external_agent import READING_PLUGINS, ExternalAnswer
from autodebugger.support.interrupts import Cancellation, signal_main_thread
from autodebugger.support.plaintext import plain
from autodebugger.tools.registry import Tool, input_schema
from autodebugger.tools.results import bounded

Confirm = Callable[[str], bool]
Perform = Callable[[str, Mapping[str, Any], Confirm | None], ExternalAnswer]
"""Makes one call. It gets a way to ask the user where the client has one."""

MAX_MESSAGE = 16 * 2**20
CLEAN_UP_SECONDS = 10

_QUESTION = {
    "type": "object",
    "properties": {"allow": {"type": "boolean", "title": "Allow", "default": False}},
    "required": ["allow"],
}


@dataclass(frozen=True)
class _Job:
    name: str
    arguments: Mapping[str, Any]
    confirm: Confirm | None
    cancellation: Cancellation
    outcome: Future[ExternalAnswer | None] = field(default_factory=Future)


def serve(tools: Sequence[Tool], perform: Perform) -> None:
    """Serve until the client goes, which raises `KeyboardInterrupt`."""
    jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
    server, (reader, writer) = _server(tools, jobs), _take_standard_streams()
    working = threading.Lock()

    async def talk() -> None:
        async with stdio_server(anyio.wrap_file(reader), anyio.wrap_file(writer)) as (read, write):
            await server.run(read, write, server.create_initialization_options())

    def listen() -> None:
        try:
            with suppress(ExceptionGroup):  # A client that has gone breaks the pipe.
                anyio.run(talk)
        finally:
            # Its going has cancelled the call at work, whose clean-up is not to be cut short.
            working.acquire(timeout=CLEAN_UP_SECONDS)
            signal_main_thread(signal.SIGINT)

    threading.Thread(target=listen, name="mcp", daemon=True).start()
    while True:
        with suppress(queue.Empty):
            job = jobs.get(timeout=0.5)
            if job.outcome.set_running_or_notify_cancel():
                work = partial(perform, job.name, job.arguments, job.confirm)
                with working:
                    job.outcome.set_result(job.cancellation.run(work))


def _server(tools: Sequence[Tool], jobs: "queue.SimpleQueue[_Job]") -> Server:
    instructions = files(__package__).joinpath("instructions.md").read_text(encoding="utf-8")
    server = Server("autodebugger", version("autodebugger"), instructions)
    listed = [
        types.Tool(
            name=tool.name,
            description=tool.description,
            inputSchema=input_schema(tool),
            annotations=types.ToolAnnotations(readOnlyHint=tool.plugin in READING_PLUGINS),
        )
        for tool in tools
    ]
    names = [tool.name for tool in tools]

    @server.list_tools()  # type: ignore[no-untyped-call, untyped-decorator]
    async def list_tools() -> list[types.Tool]:
        return listed

    # The dispatcher validates, so that a wrong call is journalled and told what would work.
    @server.call_tool(validate_input=False)  # type: ignore[untyped-decorator]
    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if name not in names:
            return _result(
                ExternalAnswer(error=f"There is no tool {name!r}. Try: {', '.join(names)}.")
            )
        cancellation, questions = Cancellation(), list[Future[types.ElicitResult]]()
        jobs.put(
            job := _Job(name, arguments, _asking(server, cancellation, questions), cancellation)
        )
        try:
            answer = await asyncio.wrap_future(job.outcome)
        except asyncio.CancelledError:
            cancellation.request()
            for question in questions:
                question.cancel()
            raise
        assert answer
        return _result(answer)

    return server


def _asking(
    server: Server, cancellation: Cancellation, questions: "list[Future[types.ElicitResult]]"
) -> Confirm | None:
    """Ask the client's user, and never its model, by elicitation."""
    context, loop = server.request_context, asyncio.get_running_loop()
    client = context.session.client_params
    ways = client.capabilities.elicitation if client else None
    if ways is None or (ways.url and not ways.form):  # One that names no way has forms.
        return None

    def confirm(question: str) -> bool:
        if cancellation.requested:
            return False
        asked = context.session.elicit_form(plain(question), _QUESTION, context.request_id)
        questions.append(pending := asyncio.run_coroutine_threadsafe(asked, loop))
        if cancellation.requested:  # Just now, before the question was on the list.
            pending.cancel()
        try:
            answer = pending.result()
        except (McpError, CancelledError):
            return False
        allowed = answer.action == "accept" and (answer.content or {}).get("allow") is True
        return allowed and not cancellation.requested

    return confirm


def _result(outcome: ExternalAnswer) -> types.CallToolResult:
    text = outcome.error or bounded(outcome.output, outcome.handle)
    content = types.TextContent(type="text", text=text.encode(errors="replace").decode())
    return types.CallToolResult(content=[content], isError=bool(outcome.error))


class _Messages(io.TextIOWrapper):
    """The SDK reads a line of any length. One that is too long reaches it as a broken message."""

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        line = rest = super().readline(MAX_MESSAGE)
        while len(rest) == MAX_MESSAGE and not rest.endswith("\n"):
            line = f"A message is longer than {MAX_MESSAGE:,} characters.\n"
            rest = super().readline(MAX_MESSAGE)
        return line


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep the protocol's pipes from whatever else reads or prints, such as a git hook."""
    reader = _Messages(os.fdopen(os.dup(0), "rb"), encoding="utf-8", errors="replace")
    writer = os.fdopen(os.dup(1), "w", encoding="utf-8")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return reader, writer
