"""`run`: start a service with the runtime inside."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from autodebugger.cli.flags import EngineName, RepoOption, one_of
from autodebugger.console.questions import consent
from autodebugger.support.errors import InputError


def register(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(run)


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the service.")
    ],
    repo: RepoOption = None,
    engine: Annotated[
        EngineName,
        typer.Option(
            metavar=one_of(EngineName),
            help="How probes get into the code. auto takes the cheapest that works.",
        ),
    ] = EngineName.AUTO,
) -> None:
    """Start a service with the runtime inside. Signals, output and exit status pass through."""
    from autodebugger.jobs.place import open_workspace
    from autodebugger.target.launch import runtime_environment

    settings, workspace = open_workspace(repo, consent())
    env = runtime_environment(workspace.create(), settings, os.environ, engine.value, command)
    if flag := _isolating_flag(command):
        print(
            f"warning: with {flag}, Python will not load the runtime. Drop the flag, or use "
            "`autodebugger attach` once the service is up.",
            file=sys.stderr,
        )
    try:
        _become(command, env)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot start {command[0]!r}: {getattr(error, 'strerror', error)}.",
            "Give the command that starts the service, as in: autodebugger run -- python app.py",
        ) from error


def _isolating_flag(command: Sequence[str]) -> str | None:
    if not Path(command[0]).name.startswith("python"):
        return None
    for word in command[1:]:
        if re.match(r"-[bBdiOPqsuvx]*[IES]", word):
            return word
        if not re.fullmatch(r"-[bBdiOPqsuvx]+", word):
            break
    return None


def _become(command: list[str], env: dict[str, str]) -> NoReturn:
    sys.stderr.flush()
    if sys.platform == "win32":
        import subprocess

        # Windows has no real exec. Its console sends Ctrl-C to the service too.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command, env=env))
    # Python ignores these two, and a program inherits what is ignored.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execvpe(command[0], command, env)
