"""The shape of the symbol graph, which follows Datadog's symbol database."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AliasChoices, AliasGenerator, BaseModel, BeforeValidator
from pydantic.alias_generators import to_camel, to_pascal

from autodebugger.codebase.text import SourceFile

_AnyCase = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


def _spellings(key: str) -> AliasChoices:
    return AliasChoices(key, to_camel(key), to_pascal(key), key.capitalize(), key.upper())


class _Part(BaseModel, alias_generator=AliasGenerator(validation_alias=_spellings)):
    """Other programs write `sourceFile` or `SourceFile`."""


class Symbol(_Part):
    """A variable. `type` is its annotation as written."""

    name: str
    type: str | None = None
    symbol_type: Annotated[Literal["STATIC_FIELD", "FIELD", "ARG", "LOCAL"], _AnyCase]
    line: int


class CodeScope(_Part):
    """A module, class or function. `start_line` is that of its first decorator."""

    scope_type: Annotated[Literal["MODULE", "CLASS", "FUNCTION", "CLOSURE"], _AnyCase]
    name: str
    source_file: str
    start_line: int
    end_line: int
    symbols: list[Symbol] = []
    scopes: list["CodeScope"] = []

    def walk(self, parent: str = "") -> Iterator[tuple[str, "CodeScope"]]:
        """This scope and those inside it, outermost first, with their qualified names."""
        name = f"{parent}.{self.name}" if parent else self.name
        yield name, self
        for scope in self.scopes:
            yield from scope.walk(name)


class SymbolGraph(_Part):
    format: Literal[1] = 1
    service: str
    language: str = "python"
    scopes: list[CodeScope]
    hashes: dict[str, str] | None = None
    """The SHA-256 of each file that was read. A graph made by another program has none."""
    skipped: dict[str, str] = {}
    """Why each of the files that have no scope was left out."""


def source_hash(source: SourceFile) -> str:
    return hashlib.sha256(source.data).hexdigest()
