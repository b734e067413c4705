"""The flags that commands of many kinds share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Engine(StrEnum):
    AUTO = "auto"
    SWAP = "swap"
    MONITORING = "monitoring"
    SETTRACE = "settrace"


def one_of(choices: type[StrEnum]) -> str:
    return "|".join(choices)


FormatOption = Annotated[
    Format,
    typer.Option(metavar=one_of(Format), help="With json, standard output is one JSON document."),
]
RepoOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Default: found from the service, else the current git repo."),
]
YesOption = Annotated[
    bool,
    typer.Option(
        "--yes",
        help="Ask nothing: allow attaching, repeating the given requests, "
        "and copying databases on this machine.",
    ),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="An id, a unique prefix of one, or `last` (default).")
]
