"""`symbols`: export the symbol graph."""

import typer

from autodebugger.cli.options import Format, FormatOption, RepoOption


def register(app: typer.Typer) -> None:
    app.command()(symbols)


def symbols(repo: RepoOption = None, output_format: FormatOption = Format.TEXT) -> None:
    """Export the repo's modules, classes, functions and variables as a symbol graph.

    The graph is saved in the workspace, or in AD_SYMBOL_PATH. With --format json it is printed too.
    """
    from collections import Counter

    from autodebugger.cli.output import plain, print_json, terminal
    from autodebugger.cli.place import open_workspace
    from autodebugger.codebase.graph import export_graph

    _, workspace = open_workspace(repo)
    with terminal(stderr=True).status("Reading the repo's Python files"):
        export = export_graph(workspace.repo, workspace.create().symbols)
    graph = export.graph

    kinds = Counter(scope.scope_type for module in graph.scopes for _, scope in module.walk())
    functions = kinds["FUNCTION"] + kinds["CLOSURE"]
    console = terminal(stderr=output_format is Format.JSON)
    for line in (
        *(f"Skipped: {reason}" for reason in graph.skipped.values()),
        f"Modules: {kinds['MODULE']}, classes: {kinds['CLASS']}, functions: {functions}",
        f"Wrote {workspace.symbols}" if export.written else f"{workspace.symbols} is current",
    ):
        console.print(plain(line), soft_wrap=True)
    if output_format is Format.JSON:
        print_json(graph.model_dump(mode="json"))
