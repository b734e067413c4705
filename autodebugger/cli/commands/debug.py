"""`debug`: the main job."""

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
    RepoOption,
    SpecialistsOption,
    UnconfinedOption,
    YesOption,
)


def register(app: typer.Typer) -> None:
    app.command()(debug)


def debug(
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="URL",
            help="The request that shows the bug; with --problem, the service's base.",
        ),
    ] = None,
    method: Annotated[
        str | None, typer.Option("-X", "--request", metavar="METHOD", help="The request's method.")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option("-H", "--header", metavar="'NAME: VALUE'", help="A header. Repeatable."),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option("-d", "--data", metavar="DATA", help="A form body, or @FILE. Repeatable."),
    ] = None,
    json_body: Annotated[
        str | None, typer.Option("--json", metavar="JSON", help="A JSON body, or @FILE.")
    ] = None,
    cookie: Annotated[
        list[str] | None,
        typer.Option("-b", "--cookie", metavar="NAME=VALUE", help="A cookie. Repeatable."),
    ] = None,
    form: Annotated[
        list[str] | None,
        typer.Option("-F", "--form", metavar="NAME=VALUE", help="A multipart field. Repeatable."),
    ] = None,
    curl: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help='The request as a browser\'s "copy as cURL", or @FILE.'
        ),
    ] = None,
    objective: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The bug, in your own words.")
    ] = None,
    suspect: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A class or function to probe first. Repeatable."),
    ] = None,
    expect_status: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The right status. With no --expect flag, a 5xx is the bug."
        ),
    ] = None,
    expect_json: Annotated[
        str | None, typer.Option(metavar="JSON", help="The whole right body, or @FILE.")
    ] = None,
    expect_text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A text that the right body holds.")
    ] = None,
    expect_ms: Annotated[
        float | None,
        typer.Option(metavar="N", help="The milliseconds within which the answer should come."),
    ] = None,
    passing: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A similar request that works. Repeatable."),
    ] = None,
    problem: Annotated[
        Path | None, typer.Option(metavar="FILE", help="All of the above, as JSON or YAML.")
    ] = None,
    bisect: Annotated[
        str | None,
        typer.Option(metavar="GOOD", help="Find the first bad commit since this one, on replicas."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An instance where the request works, to compare with."),
    ] = None,
    repeat: Annotated[
        int | None,
        typer.Option(metavar="N", help="For an intermittent fault: send the request N times."),
    ] = None,
    commit: Annotated[
        bool, typer.Option("--commit", help="Commit a fixed or proposed patch on a new branch.")
    ] = False,
    apply: ApplyOption = False,
    push: Annotated[bool, typer.Option("--push", help="Commit, and push the new branch.")] = False,
    yes: YesOption = False,
    budget: BudgetOption = None,
    model: ModelOption = None,
    specialists: SpecialistsOption = None,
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
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Find and fix the bug that a request shows.

    The process and its repo are found from the URL's port. Patches are tried on a confined copy,
    and your branch, index and working tree stay as they are unless you pass --apply.

    Exit status: 0 fixed; 1 finished without a verified fix; 2 wrong usage or input; 3 the service,
    repo or model could not be reached; 130 interrupted.
    """
    from autodebugger.cli.choices import Choices, lent_variables
    from autodebugger.cli.place import named_repo, open_workspace
    from autodebugger.investigation.problem import problem_from_flags
    from autodebugger.service.discovery import find_service

    choices = Choices(
        commit=commit or push,
        apply=apply,
        push=push,
        yes=yes,
        budget=budget,
        model=model,
        specialists=specialists,
        mode=mode,
        calibrate=calibrate,
        panel=panel,
        pause=pause,
        bisect=bisect,
        against=against,
        repeat=repeat,
        max_steps=max_steps,
        max_tokens=max_tokens,
        max_cost=max_cost,
        context_tokens=context_tokens,
        replica_env=lent_variables(replica_env or ()),
        replica_allow=tuple(replica_allow or ()),
        allowed=frozenset({"unconfined"} if replica_unconfined else ()),
        format=format,
    )
    stated = problem_from_flags(
        url,
        method=method,
        headers=header or (),
        data=data or (),
        json_body=json_body,
        cookies=cookie or (),
        form=form or (),
        curl=curl,
        objective=objective or "",
        suspects=suspect or (),
        expect_status=expect_status,
        expect_json=expect_json,
        expect_text=expect_text,
        expect_ms=expect_ms,
        passing=passing or (),
        problem_file=problem,
    )
    service = find_service(stated.url, named_repo(repo, ask=not yes))
    settings, workspace = open_workspace(service.repo, ask=not yes)

    from autodebugger.cli.debugging import debug_problem

    raise typer.Exit(debug_problem(stated, settings, workspace, choices))
