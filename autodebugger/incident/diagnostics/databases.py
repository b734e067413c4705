"""Choosing a database, and a query plan in the same terms for every one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from pydantic import BaseModel

from autodebugger.support.errors import InputError

Value = str | int | float | bool | None

_URL = re.compile(r"(?P<scheme>postgres(?:ql)?|sqlite3?)(?:\+\w+)?://(?P<rest>.*)", re.I | re.S)
Engine = Literal["postgresql", "sqlite"]


@dataclass(frozen=True)
class Database:
    name: str
    engine: Engine
    address: str = field(repr=False)
    """A libpq URL, or a file's path."""


def choose_database(name: str, databases: Mapping[str, str], repo: Path) -> Database:
    """With no name, the only one. SQLAlchemy's spelling of a URL is understood too."""
    if not databases:
        raise InputError(
            "No database is configured.",
            'Set AD_DATABASES=\'{"main": "postgresql://HOST/NAME"}\', or a sqlite:///PATH.',
        )
    name = name or (next(iter(databases)) if len(databases) == 1 else "")
    if name not in databases:
        problem = f"There is no database {name!r}." if name else "There are several databases."
        raise InputError(problem, f"Name one of: {', '.join(databases)}.")
    match = _URL.fullmatch(databases[name].strip())
    if match and match["scheme"].lower().startswith("postgres"):
        return Database(name, "postgresql", f"postgresql://{match['rest']}")
    if match and match["rest"].startswith("/"):
        path = unquote(match["rest"][1:].partition("?")[0])
        return Database(name, "sqlite", str(repo / path))
    raise InputError(f"The URL of the database {name} is not postgresql://... or sqlite:///PATH.")


def values_for(
    names: Sequence[str], given: Sequence[Value] | Mapping[str, Value] | None
) -> list[Value] | None:
    """The values of a query's parameters, in order; `None` when they are not known."""
    if not given:
        return None
    if isinstance(given, Mapping):
        if set(given) != set(names):
            raise InputError(f"The query's parameters are: {', '.join(names) or 'none'}.")
        return [given[name] for name in names]
    if len(given) != len(names):
        raise InputError(f"The query takes {len(names)} parameters, and got {len(given)}.")
    return list(given)


class Scan(BaseModel, frozen=True):
    """One reading of a table."""

    table: str
    kind: Literal["full", "index"]
    """`full` when no index narrows the rows, even if one gives their order."""
    index: str | None = None
    rows: float | None = None
    """How many rows the planner expects of it, where it says."""


class QueryPlan(BaseModel, frozen=True):
    database: str
    engine: Engine
    text: str
    scans: tuple[Scan, ...]
    cost: float | None = None
    """The planner's estimate, in its own units. SQLite gives none."""
    indexes: dict[str, tuple[str, ...]] = {}
    """For each table that is read, the definitions of its indexes."""
