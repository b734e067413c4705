"""`fix-tests`: debug a command that fails."""

from typing import Annotated

import typer

from autodebugger.cli.options import (
    ApplyOption,
    BudgetOption,
    ContextTokensOption,
    Format,
    FormatOption,
    MaxCostOption,
    MaxStepsOption,
    MaxTokensOption,
    ModelOption,
    ReplicaAllowOption,
    ReplicaEnvOption,
    RepoOption,
    UnconfinedOption,
    YesOption,
)


def register(app: typer.Typer) -> None:
    # The flags after the command's first word are the command's own.
    app.command("fix-tests", context_settings={"allow_interspersed_args": False})(fix_tests)


def fix_tests(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as `pytest tests/unit`.")
    ],
    objective: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The bug, in your own words.")
    ] = None,
    commit: Annotated[
        bool, typer.Option("--commit", help="Commit a fixed or proposed patch on a new branch.")
    ] = False,
    apply: ApplyOption = False,
    push: Annotated[bool, typer.Option("--push", help="Commit, and push the new branch.")] = False,
    yes: YesOption = False,
    budget: BudgetOption = None,
    model: ModelOption = None,
    max_steps: MaxStepsOption = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    context_tokens: ContextTokensOption = None,
    replica_env: ReplicaEnvOption = None,
    replica_allow: ReplicaAllowOption = None,
    replica_unconfined: UnconfinedOption = False,
    repo: RepoOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Fix the code that makes tests, or another command, fail.

    The command runs once in your repo, and after that in confined copies. No test is edited or
    skipped. After three attempts that leave the same failures, it stops and lists them. The result
    and the exit status are those of `debug`.
    """
    from autodebugger.cli.choices import Choices, lent_variables
    from autodebugger.cli.fixing import fix_command
    from autodebugger.cli.place import open_workspace

    choices = Choices(
        commit=commit or push,
        apply=apply,
        push=push,
        yes=yes,
        budget=budget,
        model=model,
        max_steps=max_steps,
        max_tokens=max_tokens,
        max_cost=max_cost,
        context_tokens=context_tokens,
        replica_env=lent_variables(replica_env or ()),
        replica_allow=tuple(replica_allow or ()),
        allowed=frozenset({"unconfined"} if replica_unconfined else ()),
        format=format,
    )
    settings, workspace = open_workspace(repo, ask=not yes)
    raise typer.Exit(fix_command(command, objective or "", settings, workspace, choices))
