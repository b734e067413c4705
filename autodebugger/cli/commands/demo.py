"""`demo`: the main job, on a service that comes with the package."""

from typing import Annotated

import typer

from autodebugger.cli.flags import Format, spread
from autodebugger.cli.job_flags import PATCH, JobFlags, option


def register(app: typer.Typer) -> None:
    app.command()(demo)


@spread(without=("push", "copy_data", "replica_env", "replica_allow"))
def demo(
    *,
    scenario: Annotated[
        str | None, typer.Argument(metavar="SCENARIO", help="Default: the first that --list names.")
    ] = None,
    list_them: Annotated[bool, typer.Option("--list", help="Name the scenarios.")] = False,
    commit: Annotated[
        bool, option(PATCH, None, "Commit the patch on a new branch of the scratch repo.")
    ] = True,
    flags: JobFlags,
) -> None:
    """Debug a real fault, or a real incident, in an example service.

    The service is copied to a scratch repo, which is kept, and is investigated by the same code as
    `debug` or `incident`, with the same result and exit status.
    """
    if list_them:
        _list_scenarios(flags.format)
        return
    from autodebugger.jobs.demo import run_demo

    flags.perform(lambda options: run_demo(scenario, options))


def _list_scenarios(format: Format) -> None:
    from autodebugger.console.output import print_json, terminal
    from autodebugger.console.styles import glossary
    from autodebugger.jobs.example import scenarios

    if format is Format.JSON:
        print_json({"format": 1, "scenarios": scenarios()})
    else:
        terminal().print(glossary((each["name"], each["summary"]) for each in scenarios()))
