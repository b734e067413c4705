"""Symbol Retriever: what the repo defines, and where."""

from collections import Counter
from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.codebase.excerpt import clipped
from autodebugger.codebase.files import find_file, find_folder, read_file
from autodebugger.codebase.graph import read_graph
from autodebugger.codebase.symbols import MAX_MATCHES, Definition, Symbols
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.tools.registry import tool

PAGE = 100

Name = Annotated[
    str,
    Field(description="A short or qualified name: `total`, `Cart.total`, `shop/cart.py:total`."),
]


class FoundSymbols(BaseModel):
    symbols: list[Definition]
    left_out: str = ""


class SymbolList(BaseModel):
    symbols: list[Definition] = []
    files: list[str] = []
    left_out: str = ""


def repo_symbols(run: Run) -> Symbols:
    """The repo as it is now, with the graph file's help where the user gave one."""
    saved = read_graph(run.workspace.symbols) if run.settings.symbol_path else None
    return Symbols(run.workspace.repo, saved)


def left_out(matches: int, unread_files: int, advice: str) -> str:
    """Say what an answer lacks, and how to get it."""
    gaps = [f"{matches} more matched"] * (matches > 0)
    gaps += [f"{unread_files} more files mention the name"] * (unread_files > 0)
    return f"{', and '.join(gaps)}. {advice}" if gaps else ""


def shown(run: Run, definitions: list[Definition]) -> list[Definition]:
    return [
        found.model_copy(update={"signature": clipped(found.signature, run.redactor.text)})
        for found in definitions
    ]


@tool("SymbolRetriever")
def find_symbol(session: DebugSession, name: Name) -> FoundSymbols:
    """Find where the repo defines a module, class, function, method, attribute or global: its
    full name, file, lines and signature. A miss suggests names that exist."""
    matches = repo_symbols(session.run).find(name)
    more = len(matches.definitions) - MAX_MATCHES
    return FoundSymbols(
        symbols=shown(session.run, matches.definitions[:MAX_MATCHES]),
        left_out=left_out(more, matches.unread_files, "Give the class or module too."),
    )


@tool("SymbolRetriever")
def list_symbols(
    session: DebugSession,
    target: Annotated[
        str, Field(description="A folder, a Python file, or a module's or class's name.")
    ] = ".",
    offset: Annotated[int, Field(ge=0, description="How many entries to skip.")] = 0,
) -> SymbolList:
    """Show the code's structure. A folder, by default the whole repo, gives its Python files. A
    file, module or class gives what it defines, with lines and signatures."""
    symbols = repo_symbols(session.run)
    folder = find_folder(symbols.repo, target)
    if folder is not None:
        files = _files_in(folder, symbols.paths)
        return SymbolList(files=files[offset : offset + PAGE], left_out=_rest(len(files), offset))
    if "/" in target and ":" not in target:
        target = find_file(symbols.repo, target)
    matches = symbols.find(target)
    members = []
    for file in dict.fromkeys(owner.file for owner in matches.definitions):
        owners = tuple(f"{owner.name}." for owner in matches.definitions if owner.file == file)
        defined = symbols.defined_in(read_file(symbols.repo, file))
        members += [member for member in defined if f"{member.name}.".startswith(owners)]
    return SymbolList(
        symbols=shown(session.run, members[offset : offset + PAGE]),
        left_out=_rest(len(members), offset)
        or left_out(0, matches.unread_files, "Give the module too."),
    )


def _files_in(folder: str, paths: list[str]) -> list[str]:
    """Every file where they fit on a page, else the subfolders with their sizes."""
    prefix = f"{folder}/" if folder else ""
    files = [path for path in paths if path.startswith(prefix)]
    if len(files) <= PAGE:
        return files
    sizes = Counter("".join(file.removeprefix(prefix).partition("/")[:2]) for file in files)
    return [
        f"{prefix}{name} ({size} files)" if name.endswith("/") else prefix + name
        for name, size in sizes.items()
    ]


def _rest(total: int, offset: int) -> str:
    rest = total - offset - PAGE
    return f"{rest} more: call again with offset {offset + PAGE}." if rest > 0 else ""
