"""Every tool that a driver can offer: the basic ones, and the protocol's, which build on those."""

from collections.abc import Mapping
from functools import cache

from autodebugger.investigation.protocol import answers, patching, tools
from autodebugger.settings import Settings
from autodebugger.tools import features
from autodebugger.tools.registry import Tool, basic_tools, tools_in


@cache
def all_tools() -> Mapping[str, Tool]:
    """By name, in order. Schemas and the reference come from it."""
    return dict(sorted({**basic_tools(), **tools_in(tools, patching, answers)}.items()))


def usable_tools(settings: Settings) -> dict[str, Tool]:
    """Without those that lack the settings they need."""
    useless = features.load("incident", "tools").unconfigured(settings)
    return {name: tool for name, tool in all_tools().items() if name not in useless}
