"""Looking a symbol up with no index: a text search picks the files, and jedi reads only those."""

import difflib
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from autodebugger.codebase.files import find_file, is_test_file, python_files, read_file
from autodebugger.codebase.outline import UnparsableError, module_name, outline
from autodebugger.codebase.scopes import CodeScope, SymbolGraph, source_hash
from autodebugger.codebase.text import SourceFile
from autodebugger.support.errors import InputError

MAX_PARSED_FILES = 40
MAX_MATCHES = 25
MAX_NAME = 500

_DEFINED = re.compile(r"^[ \t]*(?:(?:async +)?def|class) +(\w+)|^ {0,4}(\w+) *[:=]", re.MULTILINE)

Kind = Literal["module", "class", "function", "method", "variable", "attribute"]


class NoSuchSymbolError(InputError):
    """The repo defines nothing of that name."""


class Definition(BaseModel, frozen=True):
    name: str
    kind: Kind
    file: str
    start_line: int
    end_line: int
    signature: str = ""

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class Matches(BaseModel, frozen=True):
    definitions: list[Definition]
    unread_files: int = 0
    """How many more files may hold a match."""


class Symbols:
    """The repo's Python files as they are now. Make a new one for each question."""

    def __init__(self, repo: Path, saved: SymbolGraph | None = None) -> None:
        self.repo = repo.resolve()
        self._hashes = (saved and saved.hashes) or {}
        self._saved = {scope.source_file: scope for scope in saved.scopes} if saved else {}

    @cached_property
    def paths(self) -> list[str]:
        return python_files(self.repo)

    def mentioning(self, word: str) -> Iterator[SourceFile]:
        """The files whose text has `word`, with tests last."""
        pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
        # Decoding costs more than reading, and ASCII looks the same in every source encoding.
        hint = word.encode() if word.isascii() else b""
        found = (s for s in self._sources() if hint in s.data and pattern.search(s.text))
        yield from sorted(found, key=lambda source: is_test_file(source.path))

    def module(self, source: SourceFile) -> CodeScope:
        if source.path in self._saved and self._hashes.get(source.path) == source_hash(source):
            return self._saved[source.path]
        return outline(source)

    def defined_in(self, source: SourceFile) -> list[Definition]:
        """All that a file defines, apart from local variables, in the file's order."""
        module = self.module(source)
        members = {
            id(member)
            for _, scope in module.walk()
            if scope.scope_type == "CLASS"
            for member in scope.scopes
        }
        found = []
        for name, scope in module.walk():
            kind: Kind = "method" if id(scope) in members else "function"
            if scope.scope_type in ("MODULE", "CLASS"):
                kind = "module" if scope is module else "class"
            found.append(_definition(source, name, kind, scope.start_line, scope.end_line))
            for symbol in scope.symbols if kind in ("module", "class") else ():
                member: Kind = "variable" if scope is module else "attribute"
                end = _statement_end(source, symbol.line)
                found.append(_definition(source, f"{name}.{symbol.name}", member, symbol.line, end))
        return sorted(found, key=lambda definition: definition.start_line)

    def find(self, query: str) -> Matches:
        """Look up `unbook`, `Room.unbook`, `rooms.booking` or `rooms/booking.py:Room.unbook`."""
        if len(query) > MAX_NAME:
            raise InputError(f"A name may have at most {MAX_NAME} characters.")
        file, parts = self._split(query)
        matches, broken = self._match(file, parts)
        if matches.definitions:
            return matches
        near = self._nearest(parts)
        hint = f"Try: {', '.join(near)}." if near else "Look for it with search_text."
        if matches.unread_files:
            broken.append(f"{matches.unread_files} more files mention it: give its module too.")
        raise NoSuchSymbolError(" ".join([f"The repo defines no {query!r}.", *broken[-3:]]), hint)

    def _sources(self) -> Iterator[SourceFile]:
        for path in self.paths:
            with suppress(InputError):
                yield read_file(self.repo, path)

    def _split(self, query: str) -> tuple[str | None, list[str]]:
        file, name = None, query.strip().removesuffix("()")
        if in_file := re.fullmatch(r"(.+\.py)(?:::?(.+))?", name):
            file = find_file(self.repo, in_file[1])
            name = in_file[2] or module_name(file)
        parts = [part for part in re.split(r"[.:]+", name) if part and part != "<locals>"]
        if not parts:
            raise InputError("The name is empty.", "Give a name such as Room or Room.unbook.")
        return file, parts

    def _match(self, file: str | None, parts: list[str]) -> tuple[Matches, list[str]]:
        sources = [read_file(self.repo, file)] if file else self._candidates(parts)
        found: list[Definition] = []
        broken = []
        unread = len(sources)
        for source in sources[:MAX_PARSED_FILES]:
            if len(found) >= MAX_MATCHES:
                break
            unread -= 1
            try:
                found += [d for d in self.defined_in(source) if _is_named(d, parts)]
            except UnparsableError as error:
                broken.append(error.problem)
        # A full name is exact, though it may also be the ending of others.
        exact = [d for d in found if d.name == ".".join(parts) and len(parts) > 1]
        found = exact or found
        found.sort(key=lambda d: (is_test_file(d.file), d.kind in ("variable", "attribute")))
        return Matches(definitions=found, unread_files=0 if exact else unread), broken

    def _candidates(self, parts: list[str]) -> list[SourceFile]:
        """The files that may define the name, the likeliest first."""
        *owners, name = parts
        word = re.escape(name)
        bound = re.compile(
            rf"\b(?:def|class|as|for|type)\s+{word}\b|\b{word}\b[\w., )\]*]{{0,200}}(?::|=(?!=))"
        )
        sources = [
            source
            for source in self.mentioning(name)
            if all(owner in source.path or owner in source.text for owner in owners)
            and bound.search(source.text)
        ]

        def parts_defined(source: SourceFile) -> int:
            folders = _dotted(source.path)
            return sum(
                part in folders or bool(re.search(rf"(def|class) {re.escape(part)}\b", source.text))
                for part in parts
            )

        modules: dict[str, SourceFile] = {}
        for path in self.paths:
            if _dotted(path)[-len(parts) :] == parts:
                with suppress(InputError):
                    modules[path] = read_file(self.repo, path)
        others = [source for source in sources if source.path not in modules]
        return [*modules.values(), *sorted(others, key=parts_defined, reverse=True)]

    def _nearest(self, parts: list[str]) -> list[str]:
        """Qualified names that are like the one that missed."""
        query = ".".join(parts)
        if len(parts) > 1:
            owners = self._match(None, parts[:-1])[0].definitions[:3]
            members = {
                member.short_name: member.name
                for owner in owners
                for member in self.defined_in(read_file(self.repo, owner.file))
                if member.name.rpartition(".")[0] == owner.name
            }
            if close := difflib.get_close_matches(parts[-1], members, cutoff=0.7):
                return [members[name] for name in close]
        known = {name for path in self.paths for name in _dotted(path)}
        for source in self._sources():
            known.update(match[1] or match[2] for match in _DEFINED.finditer(source.text))
        spelled = {name.lower(): name for name in sorted(known)}
        wanted = parts[-1].lower()
        close = [spelled[name] for name in difflib.get_close_matches(wanted, spelled, cutoff=0.7)]
        close += sorted((name for name in known if wanted in name.lower()), key=len)[:3]
        near = {
            definition.name
            for name in list(dict.fromkeys(close))[:4]
            for definition in self._match(None, [name])[0].definitions
        }

        def likeness(name: str) -> tuple[float, str]:
            ending = ".".join(name.split(".")[-len(parts) :])
            return -difflib.SequenceMatcher(None, query.lower(), ending.lower()).ratio(), name

        return sorted(near, key=likeness)[:5]


def _dotted(path: str) -> list[str]:
    return path.removesuffix(".py").removesuffix("/__init__").split("/")


def _is_named(definition: Definition, parts: list[str]) -> bool:
    inner = definition.name.removeprefix(module_name(definition.file)).split(".")[1:]
    names = (definition.name.split("."), [*_dotted(definition.file), *inner])
    return any(name[-len(parts) :] == parts for name in names)


def _definition(source: SourceFile, name: str, kind: Kind, start: int, end: int) -> Definition:
    signature = ""
    if kind in ("class", "function", "method"):
        header = re.compile(rf"\s*(async\s+)?(def|class)\s+{re.escape(name.rpartition('.')[2])}\b")
        first = next((n for n in range(start, end + 1) if header.match(source.line(n))), start)
        lines = source.lines[first - 1 : _statement_end(source, first)]
        signature = re.sub(r"(?<=\() | (?=\))", "", " ".join(line.strip() for line in lines))
    return Definition(
        name=name, kind=kind, file=source.path, start_line=start, end_line=end, signature=signature
    )


def _statement_end(source: SourceFile, line: int) -> int:
    """The line on which the statement, or the header, that starts on `line` ends."""
    rest = (f"{source.line(n)}\n" for n in range(line, len(source.lines) + 1))
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(lambda: next(rest, "")):
            if token.type == tokenize.NEWLINE:
                return line + token.start[0] - 1
    return line
