"""The shell's side of `tool`: reading arguments, and printing what the daemon answers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autodebugger.cli import tool_daemon
from autodebugger.console.output import print_json, print_text
from autodebugger.jobs.channel import CallTool, Done, EndRun
from autodebugger.jobs.place import open_workspace
from autodebugger.problem.request_builder import parse_json
from autodebugger.support.errors import InputError
from autodebugger.support.userfiles import MAX_BYTES, decode, read_text

if TYPE_CHECKING:
    from autodebugger.session.run import User


def call_tool(repo: Path | None, name: str, args: str, user: "User") -> int:
    """Return the exit status."""
    arguments = _arguments(args)
    settings, workspace = open_workspace(repo, user.confirm)
    request = CallTool(name, arguments, tool_daemon.access_of(settings, user))
    return _print(tool_daemon.ask(workspace.create(), request, user.confirm))


def end_run(repo: Path | None) -> int:
    _, workspace = open_workspace(repo)
    if not tool_daemon.Note.read(workspace).run:
        raise InputError("No run of `autodebugger tool` is open here.", "Any call starts one.")
    return _print(tool_daemon.ask(workspace, EndRun()))


def _print(done: Done) -> int:
    if done.error:
        print_text(f"error: {done.error}", stderr=True)
    else:
        print_json(done.output)
    return done.status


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
