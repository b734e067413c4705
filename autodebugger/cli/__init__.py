"""The command line: thin, and quick to start.

May import everything but the runtime.
"""

import importlib
import pkgutil
import sys

import typer

from autodebugger.cli import commands
from autodebugger.errors import AutoDebuggerError

INTERRUPTED = 130


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="From a URL that shows a bug in a running Python service to a verified commit.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    """The `autodebugger` command."""
    try:
        build_app()(prog_name="autodebugger")
    except AutoDebuggerError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
