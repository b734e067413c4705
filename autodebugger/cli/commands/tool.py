"""`tool`: one tool call from a shell."""

from typing import Annotated

import typer

from autodebugger.cli.guests import AllowOption, guest_user
from autodebugger.cli.options import (
    Format,
    FormatOption,
    ReplicaAllowOption,
    ReplicaEnvOption,
    RepoOption,
    UnconfinedOption,
    YesOption,
)


def register(app: typer.Typer) -> None:
    app.command()(tool)


def tool(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="With none, the tools are listed.")
    ] = None,
    args: Annotated[
        str, typer.Option(metavar="JSON", help="An object, @FILE, or - for standard input.")
    ] = "{}",
    describe: Annotated[
        bool, typer.Option("--describe", help="Print the tool's schema, and do not call it.")
    ] = False,
    end: Annotated[
        bool, typer.Option("--end", help="End the shared run: remove its probes, print its result.")
    ] = False,
    yes: YesOption = False,
    allow: AllowOption = None,
    replica_env: ReplicaEnvOption = None,
    replica_allow: ReplicaAllowOption = None,
    replica_unconfined: UnconfinedOption = False,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Call one tool, and print its result as JSON.

    The calls in a repo share one run, so a probe that one sets is read by the next. A background
    process keeps that run's probes and replicas until --end, or for 15 minutes after the last call.
    """
    from autodebugger.cli import toolshell
    from autodebugger.errors import InputError

    if end and name:
        raise InputError("--end takes no tool.", f"Call {name} first, then end the run.")
    if end:
        toolshell.end_run(repo)
    elif name is None:
        toolshell.list_tools(format)
    elif describe:
        toolshell.describe_tool(name)
    else:
        user = guest_user(yes, allow, replica_env, replica_allow, replica_unconfined)
        raise typer.Exit(toolshell.call_tool(repo, name, args, user))
