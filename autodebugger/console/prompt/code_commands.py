"""The console's commands that read the repo."""

from itertools import groupby
from typing import Any

from rich.console import Group
from rich.text import Text

from autodebugger.console.prompt.base import PromptContext
from autodebugger.console.styles import code_lines, columns, gutter, indented, place, python
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import one_line


def source(context: PromptContext, target: str | None) -> None:
    """Show a symbol, a file or some of its lines; by default, those around the cause."""
    found = context.found
    best = found.cause or next(iter(found.suspects), None)
    if target is None:
        if best is None:
            raise InputError("There is no suspect to show.", "Name a symbol or a file.")
        target = f"{best.file}:{best.line}"
    answer = context.call("read_source", target=target)
    for excerpt in answer["excerpts"]:
        file, first = excerpt["file"], excerpt["start_line"]
        texts = [line.partition("| ")[2] for line in excerpt["source"].split("\n")]
        grid = columns(2, gap=1)
        for number, text in enumerate(code_lines(texts, file), first):
            marked = best is not None and (best.file, best.line) == (file, number)
            grid.add_row(gutter(number, len(str(excerpt["end_line"])), marked), text)
        context.console.print(indented(Group(place(file, excerpt["symbol"] or ""), grid)))
        _note(context, excerpt["left_out"])
    _note(context, answer["left_out"])


def usages(context: PromptContext, name: str) -> None:
    """List the lines that use a symbol."""
    answer = context.call("find_usages", name=name)
    _lines(context, answer["usages"], f"Nothing uses {name}.")
    _note(context, f"{answer['note']} {answer['left_out']}")


def grep(context: PromptContext, text: str) -> None:
    """List the lines that hold a text, in any file of the repo."""
    answer = context.call("search_text", pattern=text)
    _lines(context, answer["matches"], "No line holds that text.")
    _note(context, answer["left_out"])


def _lines(context: PromptContext, lines: list[dict[str, Any]], none: str) -> None:
    if not lines:
        _note(context, none)
    digits = max((len(str(line["line"])) for line in lines), default=0)
    for file, group in groupby(lines, key=lambda line: line["file"]):
        grid = columns(2, gap=1)
        for line in group:
            text = python(one_line(line["source"]))
            if line.get("found_by") == "text":
                text.append("  (by name only)", "dim")
            grid.add_row(gutter(line["line"], digits), text)
        context.console.print(indented(Group(place(file), grid)))


def _note(context: PromptContext, text: str) -> None:
    if text.strip():
        context.console.print(indented(Text(one_line(text), "dim")))
