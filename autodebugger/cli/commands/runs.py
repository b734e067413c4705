"""`runs` and `show`."""

from typing import Annotated

import typer

from autodebugger.cli.flags import Format, FormatOption, RepoOption, RunArgument
from autodebugger.support.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(runs)
    app.command()(show)


def runs(
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="List the newest N; 0 lists them all.")
    ] = 20,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """List past runs, newest first.

    Without --repo, these are the runs on the current repo and those started from here.
    """
    from autodebugger.console.past_runs import list_runs

    list_runs(repo, limit, as_json=format is Format.JSON)


def show(
    run: RunArgument = "last",
    report: Annotated[bool, typer.Option("--report", help="Print the Markdown report.")] = False,
    transcript: Annotated[bool, typer.Option("--transcript", help="Print the transcript.")] = False,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Show what a past run found."""
    from autodebugger.console.past_runs import show_run

    if report + transcript + (format is Format.JSON) > 1:
        raise InputError("--report, --transcript and --format json are three views.", "Choose one.")
    show_run(repo, run, "report" if report else "transcript" if transcript else format.value)
