"""`debug`: the main job."""

from typing import Annotated

import typer

from autodebugger.cli.flags import RepoOption, spread
from autodebugger.cli.job_flags import BUG, CHANGES, REQUEST, JobFlags, ProblemFlags, option


def register(app: typer.Typer) -> None:
    app.command()(debug)


@spread()
def debug(
    *,
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="URL",
            help="The request that shows the bug; with --problem, the service's base.",
        ),
    ] = None,
    method: Annotated[
        str | None, option(REQUEST, "METHOD", "The request's method.", "-X", "--request")
    ] = None,
    header: Annotated[
        list[str] | None,
        option(REQUEST, "'NAME: VALUE'", "A header. Repeatable.", "-H", "--header"),
    ] = None,
    data: Annotated[
        list[str] | None,
        option(REQUEST, "DATA", "A form body, or @FILE. Repeatable.", "-d", "--data"),
    ] = None,
    json_body: Annotated[
        str | None, option(REQUEST, "JSON", "A JSON body, or @FILE.", "--json")
    ] = None,
    cookie: Annotated[
        list[str] | None, option(REQUEST, "NAME=VALUE", "A cookie. Repeatable.", "-b", "--cookie")
    ] = None,
    form: Annotated[
        list[str] | None,
        option(REQUEST, "NAME=VALUE", "A multipart field. Repeatable.", "-F", "--form"),
    ] = None,
    objective: Annotated[str | None, option(BUG, "TEXT", "The bug, in your own words.")] = None,
    suspect: Annotated[
        list[str] | None, option(BUG, "NAME", "A class or function to probe first. Repeatable.")
    ] = None,
    passing: Annotated[
        list[str] | None, option(BUG, "URL", "A similar request that works. Repeatable.")
    ] = None,
    problem: ProblemFlags,
    flags: JobFlags,
    bisect: Annotated[
        str | None,
        option(CHANGES, "GOOD", "Find the first bad commit since this one, on replicas."),
    ] = None,
    against: Annotated[
        str | None, option(CHANGES, "URL", "An instance where the request works, to compare with.")
    ] = None,
    repeat: Annotated[
        int | None, option(CHANGES, "N", "For an intermittent fault: send the request N times.")
    ] = None,
    repo: RepoOption = None,
) -> None:
    """Find and fix the bug that a request shows.

    The process and its repo are found from the URL's port. Patches are tried on a confined copy,
    and your branch, index and working tree stay as they are unless you pass --apply.

    Exit status: 0 fixed; 1 finished without a verified fix; 2 wrong usage or input; 3 the service,
    repo or model could not be reached; 130 interrupted.
    """
    from autodebugger.jobs.debug_job import debug_service
    from autodebugger.problem.statement import problem_from_flags

    stated = problem_from_flags(
        url,
        method=method,
        headers=header or (),
        data=data or (),
        json_body=json_body,
        cookies=cookie or (),
        form=form or (),
        objective=objective or "",
        suspects=suspect or (),
        passing=passing or (),
        **vars(problem),
    )
    flags.perform(
        lambda options: debug_service(stated, repo, options),
        bisect=bisect,
        against=against,
        repeat=repeat,
    )
