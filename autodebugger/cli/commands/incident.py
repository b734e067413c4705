"""`incident`: from logs, metrics and history to a cause."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autodebugger.cli.flags import spread
from autodebugger.cli.job_flags import JobFlags, ProblemFlags, option
from autodebugger.support.errors import InputError

if TYPE_CHECKING:
    from autodebugger.jobs.front_end import Ending
    from autodebugger.jobs.options import Options

_SOURCES = "Where to look"


def register(app: typer.Typer) -> None:
    app.command()(incident)


@spread(without=["specialists"])
def incident(
    *,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What is wrong, in your own words.")],
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="URL", help="A request that fails; or, with no path, where the service is."
        ),
    ] = None,
    file: Annotated[
        list[str] | None,
        option(_SOURCES, "PATH", "Logs or exported metrics: a file, folder or glob. Repeatable."),
    ] = None,
    base_context: Annotated[
        list[str] | None, option(_SOURCES, "PATH", "Runbooks and other documents. Repeatable.")
    ] = None,
    project: Annotated[
        Path | None,
        option(
            _SOURCES,
            "DIR",
            "The service's source and history. Default: the current repo or folder.",
            "--project",
            "--repo",
        ),
    ] = None,
    include: Annotated[
        list[str] | None,
        option(_SOURCES, "GLOB", "Only these files of the project count. Repeatable."),
    ] = None,
    since: Annotated[
        str | None,
        option(_SOURCES, "TIME", "Such as 13:00 or 3h. Let it reach into the calm before."),
    ] = None,
    until: Annotated[str | None, option(_SOURCES, "TIME", "Default: the end.")] = None,
    problem: ProblemFlags,
    flags: JobFlags,
) -> None:
    """Find an incident's cause in logs, metrics and history.

    It reads what the flags and the settings name. When the cause is in the code and a failing
    request is given or found, it goes on as `debug` does. The result and the exit status are those
    of `debug`, so a diagnosis with no verified fix exits with 1.
    """
    from autodebugger.incident.job import project_of, run_incident
    from autodebugger.incident.scope import checked_text, open_incident, with_window
    from autodebugger.jobs.place import workspace_at
    from autodebugger.problem.address import split_url
    from autodebugger.problem.statement import problem_from_flags

    text = checked_text(text)
    _check_arguments(text, url)
    service, path = split_url(url) if url else ("", "/")
    stated = None
    if path != "/" or problem != ProblemFlags():
        stated = problem_from_flags(url, objective=text, **vars(problem))
        service = stated.url

    def job(options: "Options") -> "Ending":
        repo = project_of(project, service, options.consent)
        settings, workspace = workspace_at(repo, options.consent)
        opened = open_incident(
            repo, files=file or (), documents=base_context or (), include=include or ()
        )
        opened = with_window(opened, settings, text, since, until)
        opened = opened.model_copy(update={"service": service})
        return run_incident(text, opened, stated, settings, workspace, options)

    flags.perform(job)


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
