"""The list of tools, and one tool's schema."""

from typing import Any

from autodebugger.console.output import print_json, terminal
from autodebugger.console.styles import glossary
from autodebugger.investigation.toolbox import all_tools
from autodebugger.tools.registry import Tool, find_tool, input_schema


def list_tools(*, as_json: bool) -> None:
    tools = sorted(all_tools().values(), key=lambda tool: (tool.plugin, tool.name))
    if as_json:
        print_json({"format": 1, "tools": [_described(tool) for tool in tools]})
        return
    console = terminal()
    console.print(glossary((t.name, t.description.partition(". ")[0].rstrip(".")) for t in tools))
    console.print("\n`autodebugger tool NAME --describe` gives a tool's arguments.", style="dim")


def describe_tool(name: str) -> None:
    print_json(_described(find_tool(name, all_tools())))


def _described(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "plugin": tool.plugin,
        "description": tool.description,
        "arguments": input_schema(tool),
    }
