"""The command line: thin, and quick to start.

May import everything but the runtime.
"""

import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from autodebugger.cli import commands
from autodebugger.cli.failures import INTERRUPTED, explain, show_warnings

BROKEN_PIPE = 141
_FIRST = ("demo", "debug", "run", "attach", "detach", "runs", "show", "resume")
"""The commands that `--help` lists first, in the order that a new user needs them."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="From a URL that shows a bug in a running Python service to a verified commit.",
        epilog="Start with `autodebugger demo`, then `autodebugger debug URL` on your own service.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    app.registered_commands.sort(key=lambda command: _rank(command.callback))
    return app


def main() -> None:
    """The `autodebugger` command."""
    for stream in (sys.stdout, sys.stderr):
        # A terminal that cannot show a character gets its escape, not a crash.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    show_warnings()
    try:
        build_app()(prog_name="autodebugger")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BROKEN_PIPE)
    except Exception as error:
        message, status = explain(error)
        print(f"error: {message}", file=sys.stderr)
        sys.exit(status)


def _rank(command: object) -> int:
    name = getattr(command, "__name__", "")
    return _FIRST.index(name) if name in _FIRST else len(_FIRST)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"autodebugger {version('autodebugger')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Holds the flags that come before a command."""
