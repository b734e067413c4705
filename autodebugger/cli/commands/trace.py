"""`trace`: questions to a run's causal graph."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from autodebugger.cli.options import RepoOption


class View(StrEnum):
    TEXT = "text"
    JSON = "json"
    MERMAID = "mermaid"


RunOption = Annotated[
    str | None,
    typer.Option(
        "--run", metavar="RUN", help="An id, a unique prefix of one, or `last` (default)."
    ),
]
FixtureOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A JSON graph, in place of a run.")
]
RulesOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Run this Python file first, for the rules that it defines."),
]
ViewOption = Annotated[
    View | None, typer.Option("--format", help="With json, standard output is one JSON document.")
]
EventArgument = Annotated[
    str,
    typer.Argument(
        metavar="EVENT", help="An id such as e12, a type such as `verdict` for its last, or `last`."
    ),
]


@dataclass(frozen=True)
class Asked:
    """The flags that may stand before the question or after it."""

    run: str | None = None
    fixture: Path | None = None
    repo: Path | None = None
    rules: Path | None = None
    format: View | None = None


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Ask a run, or any program's JSON graph, what a conclusion rests on.",
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    group.callback()(_trace)
    for command in (validate, export, agents, slice_, why, reconstruct, provenance):
        group.command(command.__name__.rstrip("_"))(command)
    app.add_typer(group, name="trace")


def _trace(
    context: typer.Context,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    rules: RulesOption = None,
    format: ViewOption = None,
) -> None:
    context.obj = Asked(run, fixture, repo, rules, format)


def _answer(context: typer.Context, question: str, flags: Asked, *arguments: Any) -> None:
    from autodebugger.cli.tracing import answer

    given = {name: value for name, value in vars(flags).items() if value is not None}
    raise typer.Exit(answer(Asked(**vars(context.obj) | given), question, *arguments))


def validate(
    context: typer.Context,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    rules: RulesOption = None,
    format: ViewOption = None,
) -> None:
    """Check the graph, and exit with 1 if it has a fault."""
    _answer(context, "validate", Asked(run, fixture, repo, rules, format))


def export(
    context: typer.Context,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    format: ViewOption = None,
) -> None:
    """Write the whole graph, as JSON that --fixture reads."""
    _answer(context, "export", Asked(run, fixture, repo, None, format), output)


def agents(
    context: typer.Context,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    format: ViewOption = None,
) -> None:
    """List the agents, and who spawned whom."""
    _answer(context, "agents", Asked(run, fixture, repo, None, format))


def slice_(
    context: typer.Context,
    event: EventArgument,
    minimal: Annotated[
        bool,
        typer.Option("--minimal", help="Keep only the inputs that decisions made by code need."),
    ] = False,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    rules: RulesOption = None,
    format: ViewOption = None,
) -> None:
    """Show an event's ancestors, and nothing unrelated."""
    _answer(context, "slice", Asked(run, fixture, repo, rules, format), event, minimal)


def why(
    context: typer.Context,
    event: EventArgument,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    format: ViewOption = None,
) -> None:
    """Show a decision's ports, and the chain behind each."""
    _answer(context, "why", Asked(run, fixture, repo, None, format), event)


def reconstruct(
    context: typer.Context,
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="As `trace agents` names it.")],
    seq: Annotated[
        int | None, typer.Argument(metavar="[SEQ]", min=0, help="A logical_seq. Default: its last.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check the saved hashes against a fresh fold.")
    ] = False,
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    format: ViewOption = None,
) -> None:
    """Show an agent's state after an event, with its SHA-256."""
    _answer(context, "reconstruct", Asked(run, fixture, repo, None, format), agent, seq, verify)


def provenance(
    context: typer.Context,
    field: Annotated[
        str,
        typer.Argument(
            metavar="EVENT.output.FIELD", help="Such as root_cause.output.observed.0.value."
        ),
    ],
    run: RunOption = None,
    fixture: FixtureOption = None,
    repo: RepoOption = None,
    format: ViewOption = None,
) -> None:
    """Show where a field came from, by exact and coarse links."""
    _answer(context, "provenance", Asked(run, fixture, repo, None, format), field)
