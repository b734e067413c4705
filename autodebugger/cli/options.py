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
