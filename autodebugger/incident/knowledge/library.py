"""The user's documents, our own runbooks and past runs, and the searches over them."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from autodebugger.incident.gathered import SourceReport
from autodebugger.incident.inputs import find_files, name_of
from autodebugger.incident.knowledge.runbooks import (
    Document,
    Guide,
    KnownIssue,
    KnownIssues,
    Runbook,
    Runbooks,
    read_document,
)
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Committed, ProblemSet, RootCause, RunFinished, RunStarted
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import Journal, latest
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted, one_line

MAX_CHARACTERS = 8 * 2**20
BUILTIN = Path(__file__).parent / "builtin"
_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")
_OURS = 0.8
"""What our general advice scores, beside the user's own that fits as well."""
_MAX_TEXT = 1000
_LIST_OF_ISSUES = re.compile(r"(?i)known[ _-]?(?:issues|problems|errors|bugs)")
_ONE_ISSUE = re.compile(r"(?i)post[ _-]?mortem|incident|outage|known[ _-]?issue|\brca\b")
_MOST_WORDS = 100
_TITLE_WEIGHT = 4.0
_COMMON = re.compile(
    "a|an|and|are|as|at|be|been|but|by|can|do|does|for|from|has|have|how|if|in|is|it|its|my|no|not"
    "|of|on|or|our|since|so|some|than|that|the|then|there|this|to|was|we|what|when|why|with|.|\\d+"
)
_TELLING = (RunStarted, ProblemSet, RootCause, Committed, RunFinished)


@dataclass(frozen=True)
class Library:
    documents: list[Document]
    reports: tuple[SourceReport, ...]

    @classmethod
    def of(cls, places: Iterable[Path], repo: Path) -> Self:
        paths, reports = find_files(places, repo, lambda path: path.suffix.lower() in _SUFFIXES)
        documents: list[Document] = []
        room = MAX_CHARACTERS
        for path in paths:
            name = name_of(path, repo)
            if room < 0:
                full = f"It and later files were left out: {MAX_CHARACTERS >> 20} MB were read."
                reports.append(SourceReport.failed(name, f"{full} Narrow runbook_paths."))
                break
            try:
                documents.append(read_document(path, name))
                reports.append(SourceReport.of(name, documents[-1].faults))
                room -= len(documents[-1].runbook.text)
            except InputError as error:
                reports.append(SourceReport.failed(name, error))
        replaced = {document.runbook.id for document in documents}
        documents += [
            read_document(path, f"builtin/{path.name}", builtin=True)
            for path in sorted(BUILTIN.glob("*.md"))
            if path.stem not in replaced
        ]
        return cls(documents, tuple(reports))

    def search(self, query: str, limit: int) -> Runbooks:
        """An empty query lists them all."""
        found = self._ranked(query) if query.strip() else [(d, 0.0) for d in self.documents]
        runbooks = tuple(_with_excerpt(document, score, query) for document, score in found[:limit])
        best = "; ".join(f"{runbook.title} ({runbook.id})" for runbook in runbooks[:3])
        fitting = f"{len(found)} of {counted(len(self.documents), 'runbook')} fit"
        return Runbooks(
            summary=f"{fitting}: {best}." if found else f"{fitting}.",
            sources=self.reports,
            total=len(found),
            runbooks=runbooks,
        )

    def guide(self, topic: str) -> Guide:
        """`topic` is a runbook's id or path, or words to search by."""
        named = [d for d in self.documents if topic.strip() in (d.runbook.id, d.runbook.path)]
        found = [(document, 1.0) for document in named] or self._ranked(topic)
        if not found:
            ids = ", ".join(document.runbook.id for document in self.documents[:20])
            return Guide(summary=f"No runbook fits. There are: {ids}.", sources=self.reports)
        runbook = _with_excerpt(*found[0], topic)
        causes = (
            f", with checks for {counted(len(runbook.causes), 'cause')}" if runbook.causes else ""
        )
        return Guide(
            summary=f"{runbook.title} ({runbook.path}){causes}.",
            sources=self.reports,
            runbook=runbook,
            others=tuple(document.runbook.id for document, _ in found[1:4]),
        )

    def known_issues(self, query: str, runs: Sequence[KnownIssue], limit: int) -> KnownIssues:
        """An empty query lists them all, the latest runs first."""
        known = [*((run, run.cause) for run in runs), *self._written_issues()]
        found = [issue for issue, _ in known]
        if query.strip():
            scores = ranked(query, [(issue.title, text) for issue, text in known])
            found = [found[n].model_copy(update={"score": score}) for n, score in scores]
        summary = f"{len(found)} of {counted(len(known), 'known issue')} fit."
        for issue in found[:2]:
            summary += f" {issue.run or issue.path}: {one_line(issue.cause, 200).rstrip('.')}."
        return KnownIssues(
            summary=summary, sources=self.reports, total=len(found), issues=tuple(found[:limit])
        )

    def _ranked(self, query: str) -> list[tuple[Document, float]]:
        texts = [
            (
                f"{document.runbook.title} {document.runbook.id} {document.keywords}",
                "\n".join(f"{section.heading}\n{section.text}" for section in document.sections),
            )
            for document in self.documents
        ]
        scored = ((self.documents[n], score) for n, score in ranked(query, texts))
        found = [(d, round(score * (_OURS if d.runbook.builtin else 1), 3)) for d, score in scored]
        return sorted(found, key=lambda pair: -pair[1])

    def _written_issues(self) -> Iterator[tuple[KnownIssue, str]]:
        """Each with the text to search."""
        for document in self.documents:
            runbook, written = document.runbook, [s for s in document.sections if s.text]
            about = f"{'/'.join(Path(runbook.path).parts[-2:])} {runbook.title} {document.keywords}"
            if runbook.builtin or not written:
                continue
            if _LIST_OF_ISSUES.search(f"{runbook.id} {runbook.title}"):
                for section in written:
                    title, cause = section.heading or runbook.title, section.text[:_MAX_TEXT]
                    yield KnownIssue(title=title, cause=cause, path=runbook.path), section.text
            elif _ONE_ISSUE.search(about):
                section = next((s for s in written if "cause" in s.heading.lower()), written[0])
                cause = section.text[:_MAX_TEXT]
                yield KnownIssue(title=runbook.title, cause=cause, path=runbook.path), runbook.text


def _with_excerpt(document: Document, score: float, query: str) -> Runbook:
    paragraphs = [("", text) for section in document.sections for text in section.paragraphs]
    best = next((n for n, _ in ranked(query, paragraphs)), 0)
    excerpt = paragraphs[best][1][:_MAX_TEXT] if paragraphs else ""
    return document.runbook.model_copy(update={"score": score, "excerpt": excerpt})


def ranked(query: str, texts: Sequence[tuple[str, str]]) -> list[tuple[int, float]]:
    """The position and the score of each (title, body) that fits, best first. The best scores 1."""
    words = re.findall(r"[^\W_]+", _apart(query).lower())
    telling = [w for w in words if re.fullmatch(r"[45]\d\d", w) or not _COMMON.fullmatch(w)]
    if not (telling and texts):
        return []
    match = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(telling))[:_MOST_WORDS])
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(title, body, tokenize='porter unicode61')")
        rows = ((n, _apart(title), _apart(body)) for n, (title, body) in enumerate(texts))
        db.executemany("INSERT INTO t(rowid, title, body) VALUES (?, ?, ?)", rows)
        found = db.execute(
            "SELECT rowid, bm25(t, ?, 1.0) AS fit FROM t WHERE t MATCH ? ORDER BY fit, rowid",
            (_TITLE_WEIGHT, match),
        ).fetchall()
    return [(position, round(fit / found[0][1], 3)) for position, fit in found]


def _apart(text: str) -> str:
    """So that `PoolTimeout` is found by `pool` and by `timeout` as well."""
    text = text.encode(errors="replace").decode()
    joined = re.findall(r"\b(?=\w*[a-z][A-Z])[A-Za-z]{4,60}\b", text)
    return " ".join([text, *(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word) for word in joined)])


def past_runs(journal: Journal) -> list[KnownIssue]:
    """The latest first. A cause that was found again for the same problem is listed once."""
    runs: defaultdict[str, list[Event]] = defaultdict(list)
    for event in journal.across(*(fact.TYPE for fact in _TELLING)):
        if event.run_id != journal.run_id:
            runs[event.run_id].append(event)
    issues: dict[tuple[str, str], KnownIssue] = {}
    for events in sorted(runs.values(), key=lambda events: events[0].timestamp, reverse=True):
        found, commit = Findings.of(events), latest(events, Committed)
        if cause := found.cause:
            issue = KnownIssue(
                title=found.title,
                cause=cause.summary,
                run=found.run_id,
                when=found.began,
                outcome=found.finished.outcome if found.finished else "",
                place=cause.place,
                commit=commit.commit if commit else "",
            )
            issues.setdefault((issue.title, issue.cause), issue)
    return list(issues.values())
