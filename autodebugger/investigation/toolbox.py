"""Every tool that a driver can offer: the basic ones, and the protocol's, which build on those."""

from collections.abc import Mapping
from functools import cache

from autodebugger.investigation.protocol import answers, patching, tools
from autodebugger.tools.registry import Tool, basic_tools, tools_in


@cache
def all_tools() -> Mapping[str, Tool]:
    """By name, in order. Schemas and the reference come from it."""
    return dict(sorted({**basic_tools(), **tools_in(tools, patching, answers)}.items()))
