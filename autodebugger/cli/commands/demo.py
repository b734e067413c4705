"""`demo`: the main job, on a service that comes with the package."""

from typing import TYPE_CHECKING, Annotated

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
    SpecialistsOption,
    UnconfinedOption,
    YesOption,
)

if TYPE_CHECKING:
    from autodebugger.cli.choices import Choices
    from autodebugger.tools.run import Permission


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    scenario: Annotated[
        str | None, typer.Argument(metavar="SCENARIO", help="Default: the first that --list names.")
    ] = None,
    list_them: Annotated[bool, typer.Option("--list", help="Name the scenarios.")] = False,
    commit: Annotated[
        bool, typer.Option(help="Commit the patch on a new branch of the scratch repo.")
    ] = True,
    apply: ApplyOption = False,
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
    replica_unconfined: UnconfinedOption = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Debug a real fault, or a real incident, in an example service.

    The service is copied to a scratch repo, which is kept, and is investigated by the same code as
    `debug` or `incident`, with the same result and exit status.
    """
    from autodebugger.cli import example

    if list_them:
        example.list_scenarios(format)
        return
    chosen = example.find_scenario(scenario)

    def choices() -> "Choices":
        from autodebugger.cli.choices import Choices

        allowed: set[Permission] = {"attach", "repeat"}
        return Choices(
            commit=commit and "problem" in chosen,
            apply=apply,
            yes=yes,
            budget=budget,
            model=model,
            specialists=specialists,
            mode=mode,
            calibrate=calibrate,
            panel=panel,
            pause=pause,
            max_steps=max_steps,
            max_tokens=max_tokens,
            max_cost=max_cost,
            context_tokens=context_tokens,
            allowed=frozenset(allowed | {"unconfined"} if replica_unconfined else allowed),
            format=format,
        )

    if "problem" not in chosen:
        from autodebugger.cli.staging import demo_incident

        raise typer.Exit(demo_incident(chosen["name"], choices()))
    with example.starting(ask=not yes) as stage:
        # This loads while the service does.
        from autodebugger.cli.debugging import debug_problem

        problem = stage.prepare(chosen)
        status = debug_problem(problem, stage.settings, stage.workspace, choices(), "demo")
    raise typer.Exit(status)
