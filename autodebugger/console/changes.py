"""What changed, and which tests still fail, on the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from autodebugger.console.styles import MARKS, columns, heading, indented, place, prose
from autodebugger.investigation.changes import views as changes
from autodebugger.investigation.result import Tests, feature_field
from autodebugger.journal.events import Event
from autodebugger.support.plaintext import one_line

_SHOWN = 15


def show(console: Console, events: Sequence[Event]) -> None:
    _show_changes(console, changes.field(events))
    if found := feature_field(events, "tests"):
        _show_tests(console, found)


def _show_changes(console: Console, found: changes.Changes) -> None:
    if bisected := found.bisect:
        console.print(heading("First bad commit"))
        commits = [bisected.first_bad] if bisected.first_bad else bisected.candidates
        _rows(console, ((place(c.sha[:12]), f"{c.subject} ({c.author})") for c in commits))
        _note(console, bisected.detail)
    if compared := found.against:
        console.print(heading("Against", one_line(compared.url)))
        _rows(
            console,
            (
                (
                    Text(d.kind, "dim"),
                    f"`{d.name}` is {d.failing} here, {d.working} there. {d.note}",
                )
                for d in compared.differences
            ),
        )
        _note(console, f"It answers {compared.answer}. {compared.detail}")
    if repeated := found.repeat:
        console.print(heading("Repeats", one_line(changes.pattern(repeated), 60)))
        _rows(
            console,
            (
                (
                    place(f"{c.file}:{c.line}"),
                    f"{c.text} in {c.failing} failing and {c.passing} passing runs",
                )
                for c in repeated.contrasts
            ),
        )
        _note(console, repeated.detail)
    if found.history and (recurrence := changes.recurrence(found.history)):
        console.print(heading("Seen before"))
        _note(console, recurrence)


def _show_tests(console: Console, found: Tests) -> None:
    if found.causes[1:]:
        console.print(heading("Faults"))
        _rows(console, ((place(f"{c.file}:{c.line}"), c.summary) for c in found.causes))
    if found.mended:
        console.print(heading("Mended"))
        _rows(console, ((MARKS["passed"], each.name) for each in found.mended))
    if found.failing:
        console.print(heading("Escalated" if found.escalated else "Still failing"))
        _rows(
            console, ((MARKS["failed"], f"{e.name}: {e.message or e.error}") for e in found.failing)
        )
        _note(console, found.escalated or "")


def _rows(console: Console, rows: Iterable[tuple[Text, str]]) -> None:
    grid, every = columns(2, gap=1), list(rows)
    for mark, text in every[:_SHOWN]:
        grid.add_row(mark, prose(one_line(text, 400)))
    if every:
        console.print(indented(grid))
    if more := len(every[_SHOWN:]):
        _note(console, f"The report lists {more:,} more.")


def _note(console: Console, text: str) -> None:
    if text.strip():
        console.print(indented(prose(one_line(text), "dim")))
