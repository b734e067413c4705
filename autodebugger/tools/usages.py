"""Find Usages: who refers to a symbol, and where a text occurs."""

import re
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.codebase.excerpt import clipped
from autodebugger.codebase.files import find_file, find_folder
from autodebugger.codebase.symbols import MAX_MATCHES, Definition, NoSuchSymbolError
from autodebugger.codebase.text_search import matching_lines
from autodebugger.codebase.usages import UsageLine, UsageSearch
from autodebugger.session.debug_session import DebugSession
from autodebugger.tools.registry import tool
from autodebugger.tools.symbols import Name, left_out, repo_symbols, shown

Limit = Annotated[int, Field(ge=1, le=200, description="The most lines to return.")]


class Usages(BaseModel):
    definitions: list[Definition]
    usages: list[UsageLine]
    note: str = ""
    left_out: str = ""


class Line(BaseModel):
    file: str
    line: int
    source: str


class TextMatches(BaseModel):
    matches: list[Line]
    left_out: str = ""


@tool("FindUsages")
def find_usages(
    session: DebugSession,
    name: Name,
    path: Annotated[str, Field(description="Look only in this folder or file.")] = ".",
    limit: Limit = 40,
) -> Usages:
    """Find the lines that use a symbol, through imports, aliases and method calls. A line found
    by `jedi` refers to it. One found by `text` only has the same name, so read it to be sure."""
    run = session.run
    symbols = repo_symbols(run)
    folder = find_folder(symbols.repo, path)
    under = find_file(symbols.repo, path) if folder is None else folder
    try:
        matches = symbols.find(name)
    except NoSuchSymbolError as no_symbol:
        return _by_text(session, name, under, limit, no_symbol)

    definitions = matches.definitions[:MAX_MATCHES]
    search = UsageSearch(symbols, definitions)
    usages = search.find(limit, under)
    notes = []
    if len(matches.definitions) > MAX_MATCHES or matches.unread_files:
        notes.append("Other symbols may have this name too: give the class or module.")
    if failed := sorted(search.failed_files):
        notes.append(f"jedi failed on {', '.join(failed[:5])}, so only the text was searched.")
    if search.out_of_time:
        notes.append(f"jedi stopped after {search.seconds:g} s, and the rest was found by text.")
    return Usages(
        definitions=shown(run, definitions),
        usages=[
            usage.model_copy(update={"source": clipped(usage.source, run.redactor.text)})
            for usage in usages[:limit]
        ],
        note=" ".join(notes),
        left_out=left_out(len(usages) - limit, search.unread_files, "Narrow `path`."),
    )


@tool("FindUsages")
def search_text(
    session: DebugSession,
    pattern: Annotated[str, Field(description="The text to find, within one line.")],
    files: Annotated[str, Field(description="A folder, a file, or a glob such as `*.html`.")] = "",
    regex: Annotated[bool, Field(description="The pattern is a regular expression.")] = False,
    ignore_case: Annotated[bool, Field(description="Match either letter case.")] = False,
    limit: Limit = 40,
) -> TextMatches:
    """Search the text of the repo's files, of any kind: for a route, an error message, a key or
    SQL. Ignored, binary and secrets files are skipped."""
    lines = matching_lines(
        session.run.workspace.repo, pattern, files=files, is_regex=regex, ignore_case=ignore_case
    )
    matches = [
        Line(file=file, line=number, source=clipped(line.strip(), session.run.redactor.text))
        for file, number, line in islice(lines, limit + 1)
    ]
    more = "More lines match. Narrow `files` or the pattern." if len(matches) > limit else ""
    return TextMatches(matches=matches[:limit], left_out=more)


def _by_text(
    session: DebugSession, name: str, under: str, limit: int, no_symbol: NoSuchSymbolError
) -> Usages:
    """For a name from a library, a local variable, or one that is made at run time."""
    word = re.split(r"[.:]", name.strip().removesuffix("()").rstrip(".:"))[-1]
    found = search_text(session, rf"(?<!\w){re.escape(word)}(?!\w)", under, regex=True, limit=limit)
    if not found.matches:
        raise no_symbol
    return Usages(
        definitions=[],
        usages=[UsageLine(**dict(line), found_by="text") for line in found.matches],
        note=f"{no_symbol.problem} These lines have the word {word!r}.",
        left_out=found.left_out and "More lines match. Narrow `path`.",
    )
