"""`incident`: from logs, metrics and history to a cause."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from autodebugger.cli.options import (
    ApplyOption,
    BudgetOption,
    CalibrateOption,
    ContextTokensOption,
    Format,
    FormatOption,
    MaxCostOption,
    MaxStepsOption,
    MaxTokensOption,
    ModelOption,
    ModeOption,
    PanelOption,
    PauseOption,
    ReplicaAllowOption,
    ReplicaEnvOption,
    UnconfinedOption,
    YesOption,
)
from autodebugger.errors import InputError, UnreachableError


def register(app: typer.Typer) -> None:
    app.command()(incident)


def incident(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What is wrong, in your own words.")],
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="URL", help="A request that fails; or, with no path, where the service is."
        ),
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Logs or exported metrics: a file, folder or glob. Repeatable."
        ),
    ] = None,
    base_context: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Runbooks and other documents. Repeatable."),
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(
            "--project",
            "--repo",
            metavar="DIR",
            help="The service's source and history. Default: the current repo or folder.",
        ),
    ] = None,
    include: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Only these files of the project count. Repeatable."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Such as 13:00 or 3h. Let it reach into the calm before."
        ),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Default: the end.")] = None,
    curl: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="The failing request as a curl command, or @FILE."),
    ] = None,
    expect_status: Annotated[
        int | None, typer.Option(metavar="N", help="The request's right status.")
    ] = None,
    expect_json: Annotated[
        str | None, typer.Option(metavar="JSON", help="Its whole right body, or @FILE.")
    ] = None,
    expect_text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A text that its right body holds.")
    ] = None,
    expect_ms: Annotated[
        float | None,
        typer.Option(metavar="N", help="The milliseconds within which its answer should come."),
    ] = None,
    problem: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The request, as a problem file of `debug`.")
    ] = None,
    commit: Annotated[
        bool, typer.Option("--commit", help="Commit a fixed or proposed patch on a new branch.")
    ] = False,
    apply: ApplyOption = False,
    yes: YesOption = False,
    budget: BudgetOption = None,
    model: ModelOption = None,
    mode: ModeOption = None,
    calibrate: CalibrateOption = None,
    panel: PanelOption = False,
    pause: PauseOption = False,
    max_steps: MaxStepsOption = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    context_tokens: ContextTokensOption = None,
    replica_env: ReplicaEnvOption = None,
    replica_allow: ReplicaAllowOption = None,
    replica_unconfined: UnconfinedOption = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Find the cause of an incident in logs, metrics, deploys and runbooks.

    It reads what the flags and the settings name. When the cause is in the code and a failing
    request is given or found, it goes on as `debug` does. The result and the exit status are those
    of `debug`, so a diagnosis with no verified fix exits with 1.
    """
    from autodebugger.cli.choices import Choices, lent_variables
    from autodebugger.cli.incidents import run_incident
    from autodebugger.cli.place import workspace_at
    from autodebugger.investigation.incident.opening import checked_text, open_incident, with_window
    from autodebugger.investigation.problem import problem_from_flags
    from autodebugger.service.address import split_url

    text = checked_text(text)
    choices = Choices(
        commit=commit,
        apply=apply,
        yes=yes,
        budget=budget,
        model=model,
        mode=mode,
        calibrate=calibrate,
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
    _check_arguments(text, url)
    service, path = split_url(url) if url else ("", "/")
    expects = any(each is not None for each in (expect_status, expect_json, expect_text, expect_ms))
    stated = None
    if path != "/" or curl or problem or expects:
        stated = problem_from_flags(
            url,
            curl=curl,
            objective=text,
            expect_status=expect_status,
            expect_json=expect_json,
            expect_text=expect_text,
            expect_ms=expect_ms,
            problem_file=problem,
        )
        service = stated.url
    repo = _project(project, service, ask=not yes)
    settings, workspace = workspace_at(repo, ask=not yes)
    opened = open_incident(
        repo, files=file or (), documents=base_context or (), include=include or ()
    )
    opened = with_window(opened, settings, text, since, until)
    opened = opened.model_copy(update={"service": service})
    raise typer.Exit(run_incident(text, opened, stated, settings, workspace, choices))


def _check_arguments(text: str, url: str | None) -> None:
    """A shell turns `--file *.log` into several words, and `b.log` could pass for a host."""
    for word in filter(None, (text, url)):
        if os.path.isfile(word):
            raise InputError(
                f"{word} is a file, and not {'a description' if word == text else 'a URL'}.",
                "Say what is wrong in a sentence, and give each file its own --file, "
                "or quote a glob: --file '*.log'.",
            )
    if url and url.isalpha() and url != "localhost":
        raise InputError(f"{url!r} is not a URL.", "Put the whole description in quotes.")


def _project(given: Path | None, service: str, *, ask: bool) -> Path:
    from autodebugger.cli.place import find_project, named_repo
    from autodebugger.service.discovery import find_service

    if given and not given.is_dir():
        raise InputError(f"--project {given} is not a folder.", "Name the service's source folder.")
    folder = named_repo(given, ask=ask)
    if service and not folder:
        with suppress(UnreachableError, InputError):
            return find_service(service).repo
    return find_project(folder or Path.cwd())
