"""Where a symbol is used: a text search finds the places, and jedi says what each refers to."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from autodebugger.codebase.files import is_test_file, read_file
from autodebugger.codebase.outline import UnparsableError
from autodebugger.codebase.symbols import Definition, Symbols
from autodebugger.codebase.text import SourceFile

INFERENCE_SECONDS = 30.0

_Place = tuple[Path, int, str]
"""A definition's file, line and name. A module has line 0 and no name."""


class UsageLine(BaseModel, frozen=True):
    file: str
    line: int
    within: str | None = None
    source: str
    found_by: Literal["jedi", "text"]
    refers_to: str | None = None
    """`None` for a text match: the name is the same, but jedi could not tell what it means."""


@dataclass
class UsageSearch:
    """Finds the usages of definitions that share a short name, file by file."""

    symbols: Symbols
    definitions: list[Definition]
    seconds: float = INFERENCE_SECONDS
    unread_files: int = field(default=0, init=False)
    out_of_time: bool = field(default=False, init=False)
    failed_files: set[str] = field(default_factory=set, init=False)
    _targets: dict[_Place, str] = field(default_factory=dict, init=False)
    _overridden: set[_Place] = field(default_factory=set, init=False)
    _aliases: set[str] = field(default_factory=set, init=False)
    _deadline: float = field(default=0.0, init=False)

    def find(self, limit: int, under: str = "") -> list[UsageLine]:
        """Read files until `limit` usages are certain. Tests come last, and guesses late."""
        self._deadline = time.monotonic() + self.seconds
        for definition in self.definitions:
            self._add_target(definition)
        found: dict[tuple[str, int], UsageLine] = {}
        certain = 0
        words = sorted({definition.short_name for definition in self.definitions})
        for word in words:
            for source in self.symbols.mentioning(word):
                wanted = not under or f"{source.path}/".startswith(f"{under}/")
                # Elsewhere, only an import under another name matters.
                if not wanted and not re.search(rf"\b{re.escape(word)}\s+as\b", source.text):
                    continue
                if certain >= limit or (self.out_of_time and len(found) >= limit):
                    self.unread_files += 1
                    continue
                for usage in list(self._in_file(source, word)):
                    earlier = found.get((usage.file, usage.line))
                    if wanted and not (earlier and earlier.refers_to):
                        found[usage.file, usage.line] = usage
                        certain += usage.found_by == "jedi"
            words += sorted(self._aliases.difference(words))
        return sorted(found.values(), key=lambda u: (is_test_file(u.file), u.found_by == "text"))

    def _add_target(self, definition: Definition) -> None:
        from autodebugger.codebase.inference import inferring  # jedi is slow to import.

        file = self.symbols.repo / definition.file
        if definition.kind == "module":
            self._targets[file, 0, ""] = definition.name
            return
        word = definition.short_name
        source = read_file(self.symbols.repo, definition.file)
        self._targets[file, definition.start_line, word] = definition.name
        with suppress(Exception), inferring(self.symbols.repo, source, ()) as script:
            name = next(
                name
                for name in script.get_names(all_scopes=True)
                if name.name == word and name.line >= definition.start_line
            )
            self._targets[file, name.line, word] = definition.name
            if definition.kind == "method":
                self._overridden.update(map(_place, script.goto(name.line, name.column)))
            elif definition.kind in ("variable", "attribute"):
                for again in script.get_references(name.line, name.column, scope="file"):
                    if again.is_definition() and again.type == "statement":
                        self._targets[_place(again)] = definition.name

    def _in_file(self, source: SourceFile, word: str) -> Iterator[UsageLine]:
        try:
            scopes = list(self.symbols.module(source).walk())
        except UnparsableError:
            return
        for line, refers_to in self._resolved(source, word):
            yield UsageLine(
                file=source.path,
                line=line,
                within=[name for name, s in scopes if s.start_line <= line <= s.end_line][-1],
                source=source.line(line).strip(),
                found_by="jedi" if refers_to else "text",
                refers_to=refers_to,
            )

    def _resolved(self, source: SourceFile, word: str) -> list[tuple[int, str | None]]:
        """The lines that use a target, each with its name, or `None` where that is a guess."""
        self.out_of_time = time.monotonic() > self._deadline
        if not self.out_of_time:
            try:
                return sorted(self._asking_jedi(source, word), key=lambda found: found[0])
            except Exception:
                # jedi fails on some valid code, in many ways, and the text is still worth showing.
                self.failed_files.add(source.path)
        lines = _lines_with(source, rf"(?<!def )(?<!class )\b{re.escape(word)}\b")
        return [(line, None) for line in lines]

    def _asking_jedi(self, source: SourceFile, word: str) -> Iterator[tuple[int, str | None]]:
        from autodebugger.codebase.inference import inferring

        file = self.symbols.repo / source.path
        related = [definition.file for definition in self.definitions]
        members_only = all(d.kind in ("method", "attribute") for d in self.definitions)
        own = {(self.symbols.repo / d.file, d.start_line) for d in self.definitions}
        with inferring(self.symbols.repo, source, related) as script:
            for name in script.get_names(all_scopes=True, references=True):
                if name.name != word:
                    continue
                text = source.line(name.line)
                before = text[: name.column].rstrip()
                declares = re.search(r"\b(def|class)$", before[-6:])
                if declares and (file, name.line, word) in self._targets:
                    continue
                if name.is_definition() and (file, name.line) in own and name.type != "module":
                    continue
                self.out_of_time = time.monotonic() > self._deadline
                places = set() if self.out_of_time else _meanings(script, name)
                if targets := sorted(self._targets[p] for p in places & self._targets.keys()):
                    yield name.line, targets[0]
                    if alias := re.match(r"\s+as\s+(\w+)", text[name.column + len(word) :]):
                        self._aliases.add(alias[1])
                elif declares or (members_only and not before.endswith(".")):
                    continue
                elif not places or places & self._overridden:
                    yield name.line, None
        # As in `getattr(room, "unbook")` and `mock.patch("rooms.booking.unbook")`.
        for line in _lines_with(source, rf"""["'](?:[\w.]{{1,200}}[.:])?{re.escape(word)}["']"""):
            yield line, None


def _meanings(script: Any, name: Any) -> set[_Place]:
    return set(map(_place, script.goto(name.line, name.column, follow_imports=True)))


def _place(name: Any) -> _Place:
    file = name.module_path or Path()
    return (file, 0, "") if name.type == "module" else (file, name.line or 0, name.name)


def _lines_with(source: SourceFile, pattern: str) -> list[int]:
    search = re.compile(pattern).search
    return [number for number, line in enumerate(source.lines, 1) if search(line)]
