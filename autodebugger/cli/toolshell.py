"""The shell's side of `tool`: reading arguments, and printing what the keeper answers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autodebugger.cli import keeper
from autodebugger.cli.options import Format
from autodebugger.cli.output import print_json, terminal
from autodebugger.cli.place import open_workspace
from autodebugger.cli.styles import Trimmed, columns
from autodebugger.errors import InputError, UnreachableError
from autodebugger.plaintext import plain
from autodebugger.service.compose import parse_json
from autodebugger.tools.registry import Tool, all_tools, find_tool
from autodebugger.tools.schemas import input_schema
from autodebugger.userfiles import MAX_BYTES, decode, read_text

if TYPE_CHECKING:
    from autodebugger.tools.run import User


def list_tools(format: Format) -> None:
    tools = sorted(all_tools().values(), key=lambda tool: (tool.plugin, tool.name))
    if format is Format.JSON:
        print_json({"format": 1, "tools": [_described(tool) for tool in tools]})
        return
    grid = columns(2)
    grid.columns[0].style = "bold"
    for tool in tools:
        grid.add_row(tool.name, tool.description.partition(". ")[0].removesuffix("."))
    console = terminal()
    console.print(Trimmed(grid))
    console.print("\n`autodebugger tool NAME --describe` gives a tool's arguments.", style="dim")


def describe_tool(name: str) -> None:
    print_json(_described(find_tool(name)))


def call_tool(repo: Path | None, name: str, args: str, user: "User") -> int:
    """Return the exit status."""
    arguments = _arguments(args)
    settings, workspace = open_workspace(repo, ask=not user.yes)
    request = {"tool": name, "arguments": arguments, "access": keeper.access_of(settings)}
    answer = keeper.ask(workspace.create(), request, user)
    if answer["error"]:
        print(f"error: {plain(answer['error'])}", file=sys.stderr)
    else:
        print_json(answer["output"])
    return int(answer["status"])


def end_run(repo: Path | None) -> None:
    _, workspace = open_workspace(repo, ask=False)
    if not keeper.Note.read(workspace).run:
        raise InputError("No run of `autodebugger tool` is open here.", "Any call starts one.")
    answer = keeper.ask(workspace, {"end": True}, None)
    if answer["error"]:
        raise UnreachableError(answer["error"])
    print_json(answer["output"])


def _described(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "plugin": tool.plugin,
        "description": tool.description,
        "arguments": input_schema(tool),
    }


def _arguments(args: str) -> dict[str, Any]:
    if args == "-":
        if len(data := sys.stdin.buffer.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"The arguments are larger than {MAX_BYTES // 2**20} MB.")
        args = decode(data)
    elif args.startswith("@"):
        args = read_text(Path(args[1:]), "arguments file")
    arguments = parse_json(args, "--args")
    if not isinstance(arguments, dict):
        raise InputError("--args is not a JSON object.", 'Write it as \'{"name": "value"}\'.')
    return arguments
