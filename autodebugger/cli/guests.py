"""What `mcp` and `tool` share: their flags, and the user that those stand for."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from autodebugger.tools.run import User


class Action(StrEnum):
    ATTACH = "attach"
    REPEAT = "repeat"
    NEW_REQUEST = "new_request"
    UNVERIFIED_COMMIT = "unverified_commit"
    APPLY = "apply"
    PUSH = "push"


AllowOption = Annotated[
    list[Action] | None,
    typer.Option(
        metavar="ACTION",
        help=f"Allow without asking: {', '.join(Action)}. Repeatable.",
    ),
]


def guest_user(
    yes: bool,
    allow: list[Action] | None,
    replica_env: list[str] | None,
    replica_allow: list[str] | None,
    unconfined: bool,
) -> "User":
    """Calling commit_patch is itself the request to commit, so that needs no flag."""
    from autodebugger.cli.choices import Choices, lent_variables

    allowed: list[Any] = [action.value for action in allow or ()] + ["unconfined"] * unconfined
    return Choices(
        commit=True,
        yes=yes,
        allowed=frozenset(allowed),
        replica_env=lent_variables(replica_env or ()),
        replica_allow=tuple(replica_allow or ()),
    ).user()
