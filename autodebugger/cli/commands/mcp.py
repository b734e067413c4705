"""`mcp`: the tools for a coding agent."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import typer

from autodebugger.cli.guests import AllowOption, guest_user
from autodebugger.cli.options import (
    ReplicaAllowOption,
    ReplicaEnvOption,
    RepoOption,
    UnconfinedOption,
    YesOption,
)


def register(app: typer.Typer) -> None:
    app.command()(mcp)


def mcp(
    every_tool: Annotated[
        bool, typer.Option("--all-tools", help="Serve every tool, not only the usual ones.")
    ] = False,
    yes: YesOption = False,
    allow: AllowOption = None,
    replica_env: ReplicaEnvOption = None,
    replica_allow: ReplicaAllowOption = None,
    replica_unconfined: UnconfinedOption = False,
    repo: RepoOption = None,
) -> None:
    """Serve the tools over MCP, on standard input and output.

    A coding agent gains live probes, recording and the verifier. When it goes away, its probes
    and replicas go too, and its run is saved.
    """
    from autodebugger.cli.interrupts import interruptible, undisturbed
    from autodebugger.cli.place import named_repo, open_workspace
    from autodebugger.errors import AutoDebuggerError
    from autodebugger.investigation.guest import Guest, Outcome
    from autodebugger.mcp.server import serve
    from autodebugger.service.address import split_url
    from autodebugger.service.discovery import find_service
    from autodebugger.tools.registry import all_tools

    user = guest_user(yes, allow, replica_env, replica_allow, replica_unconfined)
    named = named_repo(repo, ask=False)
    guest: Guest | None = None

    def perform(
        name: str, arguments: Mapping[str, Any], confirm: Callable[[str], bool] | None
    ) -> Outcome:
        nonlocal guest
        try:
            # Clients start servers in any folder, so the service says which repo is meant.
            root, url = named, arguments.get("url")
            if not named and name == "set_problem" and isinstance(url, str):
                root = find_service(split_url(url)[0]).repo
                if guest and guest.workspace.repo != root:
                    guest.end()
                    guest = None
            if guest is None:
                settings, workspace = open_workspace(root, ask=False)
                guest = Guest(workspace, settings, "mcp", "MCP")
            asked = replace(user, confirm=confirm, ask=None, via="MCP client")
            return guest.call(name, arguments, asked)
        except AutoDebuggerError as error:
            return Outcome(error=str(error), status=error.exit_status)

    with interruptible():
        try:
            serve([tool for tool in all_tools().values() if every_tool or tool.default], perform)
        except KeyboardInterrupt:
            pass  # It is how every session ends.
        finally:
            with undisturbed():
                if guest:
                    guest.end()
