"""`symbols`: export the symbol graph."""

from collections import Counter

import typer

from autodebugger.cli.flags import Format, FormatOption, RepoOption
from autodebugger.console.output import print_json, print_text, terminal
from autodebugger.console.questions import consent


def register(app: typer.Typer) -> None:
    app.command()(symbols)


def symbols(repo: RepoOption = None, format: FormatOption = Format.TEXT) -> None:
    """Export the repo's symbol graph.

    It holds the modules, classes, functions and variables, and is saved in the workspace or in
    AD_SYMBOL_PATH. With --format json it is printed too.
    """
    from autodebugger.codebase.graph import export_graph
    from autodebugger.jobs.place import open_workspace

    _, workspace = open_workspace(repo, consent())
    with terminal(stderr=True).status("Reading the repo's Python files"):
        export = export_graph(workspace.repo, workspace.create().symbols)
    graph = export.graph

    kinds = Counter(scope.scope_type for module in graph.scopes for _, scope in module.walk())
    functions = kinds["FUNCTION"] + kinds["CLOSURE"]
    for line in (
        *(f"Skipped: {reason}" for reason in graph.skipped.values()),
        f"Modules: {kinds['MODULE']}, classes: {kinds['CLASS']}, functions: {functions}",
        f"Wrote {workspace.symbols}" if export.written else f"{workspace.symbols} is current",
    ):
        print_text(line, stderr=format is Format.JSON)
    if format is Format.JSON:
        print_json(graph.model_dump(mode="json"))
