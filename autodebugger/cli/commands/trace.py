"""`trace` and `replay`: questions to a run's causal graph."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from autodebugger.cli.flags import spread
from autodebugger.cli.trace_flags import TraceFlags

EventArgument = Annotated[
    str,
    typer.Argument(
        metavar="EVENT", help="An id such as e12, a type such as `verdict` for its last, or `last`."
    ),
]
_needs_no_rules = spread(without=["rules"])


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Ask a run, or any JSON graph, what a conclusion rests on.",
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    group.callback()(_trace)
    for command in (validate, export, agents, slice_, why, reconstruct, provenance):
        group.command(command.__name__.rstrip("_"))(command)
    app.add_typer(group, name="trace")
    app.command()(replay)


@spread()
def _trace(context: typer.Context, flags: TraceFlags) -> None:
    """The flags may stand before the question as well as after it."""
    context.obj = flags


def _answer(context: typer.Context, flags: TraceFlags, question: str, *arguments: Any) -> None:
    from autodebugger.cli.trace_answers import answer

    given = {name: value for name, value in vars(flags).items() if value is not None}
    raise typer.Exit(answer(replace(context.obj or flags, **given), question, *arguments))


@spread()
def replay(
    context: typer.Context,
    *,
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="An id, a unique prefix of one, or `last` (default)."),
    ] = None,
    flags: TraceFlags,
) -> None:
    """Play a run again, with no service and no model.

    From the journal it reaches the same state hashes, or names the first difference and exits
    with 1.
    """
    _answer(context, flags, "replay")


@spread()
def validate(context: typer.Context, flags: TraceFlags) -> None:
    """Check the graph, and exit with 1 if it has a fault."""
    _answer(context, flags, "validate")


@_needs_no_rules
def export(
    context: typer.Context,
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    flags: TraceFlags,
) -> None:
    """Write the whole graph, as JSON that --fixture reads."""
    _answer(context, flags, "export", output)


@_needs_no_rules
def agents(context: typer.Context, flags: TraceFlags) -> None:
    """List the agents, and who spawned whom."""
    _answer(context, flags, "agents")


@spread()
def slice_(
    context: typer.Context,
    *,
    event: EventArgument,
    minimal: Annotated[
        bool,
        typer.Option("--minimal", help="Keep only the inputs that decisions made by code need."),
    ] = False,
    flags: TraceFlags,
) -> None:
    """Show an event's ancestors, and nothing unrelated."""
    _answer(context, flags, "slice", event, minimal)


@_needs_no_rules
def why(context: typer.Context, event: EventArgument, flags: TraceFlags) -> None:
    """Show a decision's ports, and the chain behind each."""
    _answer(context, flags, "why", event)


@_needs_no_rules
def reconstruct(
    context: typer.Context,
    *,
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="As `trace agents` names it.")],
    seq: Annotated[
        int | None, typer.Argument(metavar="SEQ", min=0, help="A logical_seq. Default: its last.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check the saved hashes against a fresh fold.")
    ] = False,
    flags: TraceFlags,
) -> None:
    """Show an agent's state after an event, with its SHA-256."""
    _answer(context, flags, "reconstruct", agent, seq, verify)


@_needs_no_rules
def provenance(
    context: typer.Context,
    field: Annotated[
        str,
        typer.Argument(
            metavar="EVENT.output.FIELD", help="Such as root_cause.output.observed.0.value."
        ),
    ],
    flags: TraceFlags,
) -> None:
    """Show where a field came from, by exact and coarse links."""
    _answer(context, flags, "provenance", field)
