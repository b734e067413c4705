"""`fix-tests`: debug a command that fails."""

from typing import Annotated

import typer

from autodebugger.cli.flags import RepoOption, spread
from autodebugger.cli.job_flags import JobFlags


def register(app: typer.Typer) -> None:
    # The flags after the command's first word are the command's own.
    app.command("fix-tests", context_settings={"allow_interspersed_args": False})(fix_tests)


@spread(without=("mode", "calibrate", "specialists", "panel", "pause"))
def fix_tests(
    *,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as `pytest tests/unit`.")
    ],
    objective: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The bug, in your own words.")
    ] = None,
    flags: JobFlags,
    repo: RepoOption = None,
) -> None:
    """Fix the code that makes tests, or another command, fail.

    The command runs once in your repo, and after that in confined copies. No test is edited or
    skipped. After three attempts that leave the same failures, it stops and lists them. The result
    and the exit status are those of `debug`.
    """
    from autodebugger.fix_tests.job import fix_command

    flags.perform(lambda options: fix_command(command, objective or "", repo, options))
