"""The flags that many commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Mode(StrEnum):
    INTERACTIVE = "interactive"
    AUTOMATED = "automated"
    HYBRID = "hybrid"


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
        help="Stop searching then, and report what is known. "
        "Default: 120 with no model, and 600 a turn with one.",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The model, as provider/name; `none` forces the playbook."),
]
UnconfinedOption = Annotated[
    bool,
    typer.Option(
        "--replica-unconfined", help="Run replicas even where the kernel cannot confine them."
    ),
]
ReplicaEnvOption = Annotated[
    list[str] | None,
    typer.Option(metavar="K=V", help="Set a variable in the replica only. Repeatable."),
]
ReplicaAllowOption = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST:PORT", help="Let the replica reach a scratch service. Repeatable."),
]
SpecialistsOption = Annotated[
    bool | None, typer.Option(help="With a model: give each plugin an agent of its own.")
]
ModeOption = Annotated[
    Mode | None,
    typer.Option(help="Ask before each test, never, or when stuck. Default: hybrid."),
]
CalibrateOption = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Repeat the diagnosis N times with memory off, and report the agreement."
    ),
]
PanelOption = Annotated[
    bool,
    typer.Option(
        "--panel", help="Let a diagnostician, a skeptic and a moderator debate the cause."
    ),
]
PauseOption = Annotated[
    bool,
    typer.Option("--pause", help="Wait between the panel's rounds, so that you can add evidence."),
]
MaxStepsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Requests to the model in a turn. Default: 100.")
]
MaxTokensOption = Annotated[
    int | None, typer.Option(metavar="N", help="Tokens in the whole run. Default: 2000000.")
]
MaxCostOption = Annotated[
    float | None,
    typer.Option(
        metavar="USD", help="Dollars in the whole run, if the price is known. Default: 5."
    ),
]
ContextTokensOption = Annotated[
    int | None, typer.Option(metavar="N", help="Tokens in one request. Default: 64000.")
]
