"""How things look on the terminal. Every state has its own mark, so none needs colour."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from autodebugger.support.plaintext import one_line, plain

MARKS = {
    "passed": Text("✓", "green"),
    "failed": Text("✗", "red"),
    "skipped": Text("-", "dim"),
    "confirmed": Text("✓", "green"),
    "rejected": Text("✗", "dim"),
    "active": Text("?", "magenta"),
    "warning": Text("!", "bold yellow"),
    "note": Text("•", "cyan"),
    "request": Text("→", "blue"),
    "tool": Text("·", "dim"),
}
OUTCOMES = {
    "fixed": "green",
    "proposed": "yellow",
    "diagnosed": "yellow",
    "inconclusive": "red",
    "not_reproduced": "blue",
}
PLACE = "cyan"
VALUE = "bold yellow"

_QUOTED = re.compile(r"`[^`\n]+`")


def prose(text: str, style: str = "") -> Text:
    """A sentence, with what it quotes as code standing out."""
    styled = Text(plain(text), style)
    styled.highlight_regex(_QUOTED, "bold")
    return styled


def python(line: str) -> Text:
    """One line of source, in the terminal's own colours."""
    return code_lines([line], "line.py")[0]


def code_lines(lines: Sequence[str], file: str) -> list[Text]:
    """Lines that follow each other in `file`. Only Python is coloured."""
    source = plain("\n".join(lines)).expandtabs(4)
    spans = _syntax().highlight(source).spans if file.endswith(".py") else []
    return list(Text(f"{source}\n", spans=spans).split("\n", allow_blank=True))[:-1]


def gutter(line: int, digits: int, marked: bool = False) -> Text:
    return Text.assemble(("▶" if marked else " ", "bold red"), (f" {line:>{digits}} │", "dim"))


def place(where: str, function: str = "") -> Text:
    within = function and f" in {one_line(function)}"
    return Text.assemble((one_line(where), PLACE), (within, "dim"))


def status(code: int) -> Text:
    colour = "green" if 0 < code < 400 else "yellow" if 0 < code < 500 else "red"
    return Text(str(code or "no answer"), f"bold {colour}")


def heading(title: str, *about: str | Text) -> Text:
    parts = (Text(one_line(part), "dim") if isinstance(part, str) else part for part in about)
    return Text("  ").join([Text(f"\n{title}", "bold"), *parts])


@dataclass(frozen=True)
class Trimmed:
    """Content without the spaces that fill its rows, which would be copied or piped with it."""

    content: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in console.render_lines(self.content, options, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            if line:
                yield from (*line[:-1], Segment(line[-1].text.rstrip(), line[-1].style))
            yield Segment.line()


def indented(content: RenderableType, by: int = 2) -> Trimmed:
    return Trimmed(Padding(content, (0, 0, 0, by), expand=False))


def columns(count: int, *, gap: int = 2) -> Table:
    """A grid whose last column wraps, and whose others keep to one line."""
    grid = Table.grid(padding=(0, gap, 0, 0))
    for _ in range(count - 1):
        grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def glossary(rows: Iterable[tuple[str, str]]) -> Trimmed:
    """Names, each with what it stands for."""
    grid = columns(2)
    grid.columns[0].style = "bold"
    for row in rows:
        grid.add_row(*row)
    return Trimmed(grid)


@cache
def _syntax() -> Syntax:
    return Syntax("", "python", theme="ansi_dark", background_color="default")
