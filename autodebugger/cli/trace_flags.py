"""The flags of `trace` and `replay`: which graph is asked, and how the answer is shown."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from autodebugger.cli.flags import RepoOption, one_of


class View(StrEnum):
    TEXT = "text"
    JSON = "json"
    MERMAID = "mermaid"


@dataclass(frozen=True)
class TraceFlags:
    run: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="RUN", help="An id, a unique prefix of one, or `last` (default)."
        ),
    ] = None
    fixture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON graph, in place of a run.")
    ] = None
    repo: RepoOption = None
    rules: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Run this Python file first, for the rules that it defines."
        ),
    ] = None
    format: Annotated[
        View | None,
        typer.Option(metavar=one_of(View), help="With json, standard output is one JSON document."),
    ] = None
