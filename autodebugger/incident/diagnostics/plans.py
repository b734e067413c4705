"""A query plan, in the same terms for every database."""

from typing import Literal

from pydantic import BaseModel

Engine = Literal["postgresql", "sqlite"]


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
