"""The flags that many commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[
    Format, typer.Option("--format", help="With json, standard output is one JSON document.")
]
RepoOption = Annotated[
    Path | None,
    typer.Option(
        "--repo", metavar="DIR", help="Default: found from the service, else the current git repo."
    ),
]
YesOption = Annotated[
    bool,
    typer.Option("--yes", help="Ask nothing: allow attaching, and repeating the given requests."),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="An id, a unique prefix of one, or `last`.")
]
ApplyOption = Annotated[
    bool, typer.Option("--apply", help="Write a fixed or proposed patch into the working tree.")
]
BudgetOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        help="Stop searching then, and report what is known. Default: 120 with no model.",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The model that leads; `none` forces the built-in playbook."),
]
UnconfinedOption = Annotated[
    bool,
    typer.Option(
        "--replica-unconfined", help="Run replicas even where the kernel cannot confine them."
    ),
]
