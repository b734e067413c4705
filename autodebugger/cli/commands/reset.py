"""`reset`: show what the debugger has written, and delete it."""

from typing import Annotated

import typer

from autodebugger.cli.flags import Format, FormatOption, RepoOption


def register(app: typer.Typer) -> None:
    app.command()(reset)


def reset(
    planning: Annotated[
        bool, typer.Option("--planning", help="Delete each run's plan, findings and next actions.")
    ] = False,
    artifacts: Annotated[
        bool,
        typer.Option("--artifacts", help="Delete reports, transcripts, patches and snapshots."),
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Delete those, the runs, and all that was learnt.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the files, and delete none.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before --all.")] = False,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Show what the debugger has written, or delete it.

    With no flag, nothing is deleted. Your own files, branches and the audit log always stay.
    """
    from autodebugger.console.leftovers import GROUPS, reset_workspace

    flags = {"planning": planning, "artifacts": artifacts}
    groups = [group for group in GROUPS if everything or flags.get(group)]
    reset_workspace(repo, groups, as_json=format is Format.JSON, dry_run=dry_run, yes=yes)
