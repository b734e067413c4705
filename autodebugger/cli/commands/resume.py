"""`resume`: go on with a run from its journal."""

from pathlib import Path
from typing import Annotated

import typer

from autodebugger.cli.options import (
    ApplyOption,
    BudgetOption,
    ContextTokensOption,
    Format,
    FormatOption,
    MaxCostOption,
    MaxStepsOption,
    MaxTokensOption,
    ModeOption,
    PanelOption,
    PauseOption,
    ReplicaAllowOption,
    ReplicaEnvOption,
    RepoOption,
    RunArgument,
    SpecialistsOption,
    UnconfinedOption,
    YesOption,
)


def register(app: typer.Typer) -> None:
    app.command()(resume)


def resume(
    run: RunArgument = "last",
    message: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A follow-up, or evidence for the panel.")
    ] = None,
    evidence: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A text file to add to the message. Repeatable."),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Where the service is now.")
    ] = None,
    commit: Annotated[
        bool, typer.Option("--commit", help="Commit a fixed or proposed patch on a new branch.")
    ] = False,
    apply: ApplyOption = False,
    yes: YesOption = False,
    budget: BudgetOption = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the model that the run had.")
    ] = None,
    specialists: SpecialistsOption = None,
    mode: ModeOption = None,
    panel: PanelOption = False,
    pause: PauseOption = False,
    max_steps: MaxStepsOption = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    context_tokens: ContextTokensOption = None,
    replica_env: ReplicaEnvOption = None,
    replica_allow: ReplicaAllowOption = None,
    replica_unconfined: UnconfinedOption = False,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Go on with a past run.

    Work that was cut short is taken up again; then come the findings and, at a terminal, the
    prompt. With no model, --budget searches once more after a run that found no fix. The result
    and the exit status are those of `debug`.
    """
    from autodebugger.cli.choices import Choices, lent_variables
    from autodebugger.cli.panel import read_evidence
    from autodebugger.cli.resuming import resume_run

    choices = Choices(
        commit=commit,
        apply=apply,
        yes=yes,
        budget=budget,
        model=model,
        specialists=specialists,
        mode=mode,
        panel=panel,
        pause=pause,
        max_steps=max_steps,
        max_tokens=max_tokens,
        max_cost=max_cost,
        context_tokens=context_tokens,
        replica_env=lent_variables(replica_env or ()),
        replica_allow=tuple(replica_allow or ()),
        allowed=frozenset({"unconfined"} if replica_unconfined else ()),
        format=format,
    )
    parts = [(message or "").strip(), *map(read_evidence, evidence or ())]
    added = "\n\n".join(filter(None, parts))
    raise typer.Exit(resume_run(repo, run, choices, url, added or None))
