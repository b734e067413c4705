"""What every result of a log, metric or knowledge tool has."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel


class SourceReport(BaseModel, frozen=True):
    """How one file or server fared."""

    source: str
    """A file's path, or `loki`, `elasticsearch`, `prometheus`, `process`."""
    state: Literal["ok", "partial", "down"] = "ok"
    detail: str = ""
    """Why it is down or partial, or what was assumed in reading it."""

    @classmethod
    def of(cls, source: str, gaps: Iterable[str] = (), notes: Iterable[str] = ()) -> Self:
        """A source that answered. `gaps` say what it left out, and `notes` what was assumed."""
        left_out = list(dict.fromkeys(gaps))[:5]
        detail = " ".join([*left_out, *sorted(notes)[:3]])
        return cls(source=source, state="partial" if left_out else "ok", detail=detail)

    @classmethod
    def failed(cls, source: str, why: object) -> Self:
        return cls(source=source, state="down", detail=str(why))


class Gathered(BaseModel, frozen=True):
    summary: str = ""
    handle: str = ""
    """The artifact with the whole result: a path in the run's folder, which read_result takes."""
    sources: tuple[SourceReport, ...] = ()

    @property
    def down(self) -> list[SourceReport]:
        return [source for source in self.sources if source.state == "down"]

    def concise(self) -> Self:
        """The same counts, with only the first few items and none of the bulk."""
        return self
