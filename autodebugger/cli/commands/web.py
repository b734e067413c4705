"""`web`: the page and its API."""

from typing import Annotated

import typer

from autodebugger.cli.flags import RepoOption


def register(app: typer.Typer) -> None:
    app.command()(web)


def web(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Default: 7878, or any free one."),
    ] = None,
    max_runs: Annotated[
        int, typer.Option(min=1, max=64, metavar="N", help="How many runs may go at once.")
    ] = 3,
    repo: RepoOption = None,
) -> None:
    """Serve the web page and its API, on this machine only.

    The page starts, steers and shows runs, including those made at a console. The link that is
    printed holds the token; set AD_WEB_TOKEN to choose it.
    """
    from autodebugger.cli.web_server import serve

    serve(port, max_runs, repo)
