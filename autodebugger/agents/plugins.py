"""Semantic Kernel plugins made from the registry, whose every call goes to the dispatcher."""

import difflib
from collections.abc import Iterable
from typing import Any

from semantic_kernel.functions import (
    KernelFunctionFromMethod,
    KernelParameterMetadata,
    KernelPlugin,
    kernel_function,
)

from autodebugger.agents.context import estimate
from autodebugger.agents.replies import RequestedCall
from autodebugger.journal.facts import ToolCall, ToolResult
from autodebugger.session.debug_session import DebugSession
from autodebugger.support.errors import InputError
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.registry import Tool, input_schema
from autodebugger.tools.results import as_text

_UNREADABLE_KEPT = 2000


class Toolbox:
    """The tools of one agent. A tool that is not in here cannot be called, whatever its name."""

    def __init__(self, session: DebugSession, agent: str, tools: Iterable[Tool]) -> None:
        self._session = session
        self._agent = agent
        functions = [self._function(tool) for tool in tools]
        self._functions = {function.fully_qualified_name: function for function in functions}
        self.plugins = [
            KernelPlugin(name, functions=[f for f in functions if f.plugin_name == name])
            for name in dict.fromkeys(str(function.plugin_name) for function in functions)
        ]

    @property
    def tokens(self) -> int:
        """What offering the tools takes of each request."""
        return sum(
            estimate(as_text([name, f.description, {p.name: p.schema_data for p in f.parameters}]))
            + 60
            for name, f in self._functions.items()
        )

    def call(self, call: RequestedCall, reply: str) -> None:
        """Make a call of the event `reply`. It is journalled whether or not it can be made."""
        function = self._find(call.name)
        try:
            if function is None:
                near = difflib.get_close_matches(call.name, self._functions) or self._functions
                raise InputError(f"You have no tool {call.name!r}.", f"Try: {', '.join(near)}.")
            arguments = self._session.outsider.arguments(
                self._session.run, function.name, call.parsed()
            )
        except InputError as error:
            self.refuse(call, reply, str(error))
        else:
            function.method(arguments, reply)

    def refuse(self, call: RequestedCall, reply: str, why: str) -> None:
        function = self._find(call.name)
        name, plugin = (function.name, function.plugin_name) if function else (call.name, None)
        try:
            arguments = call.parsed()
        except InputError:
            arguments = {"unreadable": call.arguments[:_UNREADABLE_KEPT]}
        journal, arguments = self._session.run.journal, self._session.outsider.meant(arguments)
        fact = ToolCall(tool=name, plugin=plugin or "unknown", arguments=arguments)
        asked = journal.record(fact, self._agent, [reply])
        journal.record(ToolResult(tool=name, error=why), self._agent, [asked.id])

    def _find(self, name: str) -> KernelFunctionFromMethod | None:
        """Descriptions and errors name tools without their plugin, so models do that too."""
        short = [function for function in self._functions.values() if function.name == name]
        return self._functions.get(name) or (short[0] if len(short) == 1 else None)

    def _function(self, tool: Tool) -> KernelFunctionFromMethod:
        @kernel_function(name=tool.name, description=tool.description)
        def method(arguments: dict[str, Any], reply: str) -> None:
            dispatch(self._session, tool, arguments, agent=self._agent, parents=[reply])

        # The kernel's own schemas get literals and unions wrong, so it is given the registry's.
        schema = input_schema(tool)
        parameters = [
            KernelParameterMetadata(
                name=name, schema_data=part, is_required=name in schema.get("required", ())
            )
            for name, part in schema["properties"].items()
        ]
        return KernelFunctionFromMethod(method, plugin_name=tool.plugin, parameters=parameters)
