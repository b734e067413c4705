"""`replay`."""

from typing import Annotated

import typer

from autodebugger.cli.commands.trace import Asked, FixtureOption, RulesOption, View
from autodebugger.cli.options import Format, FormatOption, RepoOption


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="An id, a unique prefix of one, or `last` (default)."),
    ] = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    rules: RulesOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Play a run again from its journal, with no service and no model.

    It reaches the same state hashes, or names the first difference and exits with 1.
    """
    from autodebugger.cli.tracing import answer

    raise typer.Exit(answer(Asked(run, fixture, repo, rules, View(format.value)), "replay"))
