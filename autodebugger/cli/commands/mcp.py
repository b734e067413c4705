"""`mcp`: the tools for a coding agent."""

from typing import Annotated

import typer

from autodebugger.cli.flags import RepoOption, spread
from autodebugger.cli.job_flags import ExternalFlags


def register(app: typer.Typer) -> None:
    app.command()(mcp)


@spread()
def mcp(
    *,
    every_tool: Annotated[
        bool, typer.Option("--all-tools", help="Serve every tool, not only the usual ones.")
    ] = False,
    flags: ExternalFlags,
    repo: RepoOption = None,
) -> None:
    """Serve the tools over MCP, on standard input and output.

    A coding agent gains live probes, recording and the verifier. When it goes away, its probes
    and replicas go too, and its run is saved.
    """
    from autodebugger.mcp.session import hold_session

    hold_session(repo, flags.user(), every_tool=every_tool)
