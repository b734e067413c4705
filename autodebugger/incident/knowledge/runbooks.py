"""Runbooks, guides and known issues, and a Markdown file read as one."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import yaml
from markdown_it import MarkdownIt
from pydantic import BaseModel, ValidationError

from autodebugger.incident.gathered import Gathered
from autodebugger.incident.inputs import whole_text
from autodebugger.journal.facts.protocol import Check
from autodebugger.problem.json_or_yaml import parse_yaml
from autodebugger.support.plaintext import one_line

_FEW = 3
_SHORT = 300
MAX_BYTES = 2**20
_MAX_YAML = 20_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|$)", re.S)
_SYMBOLS = {">": "above", ">=": "at_least", "<": "below", "<=": "at_most", "==": "equals",
    "=": "equals", "!=": "differs"}  # fmt: skip


class RunbookCheck(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """A tool call, and what its output shows if the cause is the right one."""

    says: str = ""
    """The same in words."""
    tool: str
    args: dict[str, Any] = {}
    expect: dict[str, Any]


class RunbookCause(BaseModel, frozen=True):
    """A section with checks. They all hold when its heading is true."""

    statement: str
    text: str = ""
    checks: tuple[RunbookCheck, ...] = ()


class Runbook(BaseModel, frozen=True):
    id: str
    """Its file's name, without the suffix."""
    title: str
    path: str
    builtin: bool = False
    score: float = 0.0
    excerpt: str = ""
    """The paragraph that fits the query best."""
    causes: tuple[RunbookCause, ...] = ()
    remediations: tuple[str, ...] = ()
    """The names of remediations that its front matter recommends."""
    text: str = ""

    def concise(self) -> Self:
        causes = tuple(RunbookCause(statement=cause.statement) for cause in self.causes)
        excerpt = one_line(self.excerpt, _SHORT)
        return self.model_copy(update={"causes": causes, "text": "", "excerpt": excerpt})


class Runbooks(Gathered, frozen=True):
    total: int = 0
    runbooks: tuple[Runbook, ...] = ()
    """Best first."""

    def concise(self) -> Self:
        few = tuple(runbook.concise() for runbook in self.runbooks[:_FEW])
        return self.model_copy(update={"runbooks": few})


class Guide(Gathered, frozen=True):
    runbook: Runbook | None = None
    others: tuple[str, ...] = ()
    """The ids of the runbooks that fit next best."""

    def concise(self) -> Self:
        if not (runbook := self.runbook) or not runbook.causes:
            return self
        return self.model_copy(update={"runbook": runbook.model_copy(update={"text": ""})})


class KnownIssue(BaseModel, frozen=True):
    """A past run that confirmed a cause, or a document about an earlier incident."""

    title: str
    cause: str
    score: float = 0.0
    run: str = ""
    path: str = ""
    when: datetime | None = None
    outcome: str = ""
    place: str = ""
    """The cause's `file:line`, if it has one."""
    commit: str = ""


class KnownIssues(Gathered, frozen=True):
    total: int = 0
    issues: tuple[KnownIssue, ...] = ()

    def concise(self) -> Self:
        return self.model_copy(update={"issues": self.issues[:_FEW]})


@dataclass
class Section:
    heading: str
    paragraphs: list[str] = field(default_factory=list)
    checks: list[RunbookCheck] = field(default_factory=list)
    broken: bool = False

    @property
    def text(self) -> str:
        return "\n\n".join(self.paragraphs)


@dataclass(frozen=True)
class Document:
    runbook: Runbook
    sections: list[Section]
    keywords: str
    faults: list[str]
    """What is wrong in its front matter or its checks."""


def read_document(path: Path, name: str, *, builtin: bool = False) -> Document:
    text = whole_text(path, MAX_BYTES, "Split it into several runbooks.")
    faults: list[str] = []
    front: dict[str, Any] = {}
    skipped = 0
    if matter := _FRONT_MATTER.match(text):
        text, skipped = text[matter.end() :], matter[0].count("\n")
        try:
            front = _small_keys(loaded) if isinstance(loaded := _yaml(matter[1]), dict) else {}
        except ValueError as error:
            faults.append(f"Its front matter is wrong: {error}.")
    sections = _sections(text, skipped, faults)
    title = str(front.get("title") or next((s.heading for s in sections if s.heading), path.stem))
    runbook = Runbook(
        id=path.stem.encode(errors="replace").decode(),
        title=one_line(title, 200),
        path=name,
        builtin=builtin,
        # With one check lost, the others would confirm more than their author meant.
        causes=tuple(
            RunbookCause(statement=s.heading or title, text=s.text, checks=tuple(s.checks))
            for s in sections
            if s.checks and not s.broken
        ),
        remediations=_names(front.get("remediations")),
        text=text.strip(),
    )
    keywords = (word for key in ("keywords", "tags", "type") for word in _names(front.get(key)))
    return Document(runbook, sections, " ".join(keywords), faults)


def _sections(text: str, skipped: int, faults: list[str]) -> list[Section]:
    sections, heading = [Section("")], False
    for token in MarkdownIt().disable("inline").parse(text):
        if heading:
            sections.append(Section(token.content.strip("*_ ")))
        elif token.type == "fence" and token.info.lower().split()[-1:] == ["check"]:
            try:
                sections[-1].checks += _checks(token.content)
            except ValueError as error:
                sections[-1].broken = True
                line = skipped + (token.map or [0])[0] + 1
                faults.append(
                    f"The check at line {line} is wrong, and its cause is left out: {error}."
                )
        elif token.content.strip():
            sections[-1].paragraphs.append(token.content.strip())
        heading = token.type == "heading_open"
    return sections


def _checks(block: str) -> list[RunbookCheck]:
    loaded, checks = _yaml(block), []
    try:
        for given in loaded if isinstance(loaded, list) else [loaded]:
            check = RunbookCheck.model_validate(_small_keys(given))
            said = _small_keys(check.expect)
            op = str(said.get("op")).lower().replace(" ", "_")
            expect = Check.model_validate(said | {"op": _SYMBOLS.get(op, op)})
            checks.append(check.model_copy(update={"expect": expect.model_dump()}))
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, fault['loc'])) or 'it'}: {fault['msg']}") from error
    return checks


def _small_keys(data: Any) -> Any:
    return {str(key).lower(): data[key] for key in data} if isinstance(data, dict) else data


def _yaml(text: str) -> Any:
    if len(text) > _MAX_YAML:
        raise ValueError(f"it is longer than {_MAX_YAML:,} characters")
    # An editor's tab indents as well as spaces do, though YAML forbids it.
    text = re.sub(r"(?m)^[ \t]+", lambda margin: margin[0].expandtabs(4), text)
    # Each of a runbook's many blocks could unfold its aliases into megabytes.
    with suppress(yaml.YAMLError):
        if "*" in text and any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("it has an alias; put quotes around a text that starts with *")
    return parse_yaml(text)


def _names(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else str(value or "").split(",")
    return tuple(filter(None, (one_line(str(item), 200) for item in items)))
