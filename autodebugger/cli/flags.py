"""Flags that several commands share: single ones, and groups that are the fields of a dataclass."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def spread(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Let each parameter whose type is a dataclass stand for the flags that are its fields.

    typer reads flags from a signature alone. A flag that is named in `without` keeps its default,
    and one that the command declares itself takes the place of the field.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        groups: dict[str, tuple[Any, Mapping[str, inspect.Parameter]]] = {
            name: (each.annotation, inspect.signature(each.annotation).parameters)
            for name, each in own.items()
            if isinstance(each.annotation, type) and is_dataclass(each.annotation)
        }
        shown: list[inspect.Parameter] = []
        for name, each in own.items():
            if name in groups:
                shown += (f for n, f in groups[name][1].items() if n not in (*own, *without))
            else:
                shown.append(each)

        @wraps(command)
        def call(**given: Any) -> None:
            for name, (group, fields) in groups.items():
                given[name] = group(**{field: given[field] for field in fields if field in given})
            command(**{name: given[name] for name in own})

        shown = [each.replace(kind=each.KEYWORD_ONLY) for each in shown]
        call.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in shown}
        return call

    return decorate


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class EngineName(StrEnum):
    AUTO = "auto"
    SWAP = "swap"
    MONITORING = "monitoring"
    SETTRACE = "settrace"


def one_of(choices: type[StrEnum]) -> str:
    return "|".join(choices)


FormatOption = Annotated[
    Format,
    typer.Option(metavar=one_of(Format), help="With json, standard output is one JSON document."),
]
RepoOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Default: found from the service, else the current git repo."),
]
YesOption = Annotated[
    bool,
    typer.Option(
        "--yes",
        help="Ask nothing: allow attaching, repeating the given requests, "
        "and copying databases on this machine.",
    ),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="An id, a unique prefix of one, or `last` (default).")
]
