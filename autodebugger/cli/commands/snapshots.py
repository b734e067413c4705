"""`snapshots`: show what probes have captured."""

from pathlib import Path
from typing import Annotated

import typer

from autodebugger.cli.flags import Format, FormatOption, RepoOption


def register(app: typer.Typer) -> None:
    app.command()(snapshots)


def snapshots(
    probe: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this probe's. Repeatable.")
    ] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Go on until Ctrl-C. With json: a snapshot a line."),
    ] = False,
    last: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many of those already taken to show.")
    ] = 10,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="LOG", help="Read a service's log; - is standard input."),
    ] = None,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Show the latest snapshots, beside their source."""
    from autodebugger.console.snapshots import show_snapshots

    show_snapshots(repo, probe or [], file, last, follow=follow, as_json=format is Format.JSON)
