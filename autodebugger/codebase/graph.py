"""The symbol graph's file: read when it is current, else brought up to date."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from autodebugger.codebase.files import python_files, read_file
from autodebugger.codebase.outline import outline
from autodebugger.codebase.scopes import SymbolGraph, source_hash
from autodebugger.support.errors import InputError, refuse_newer
from autodebugger.support.userfiles import read_text, write_whole

MAX_GRAPH_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Export:
    graph: SymbolGraph
    written: bool
    parsed: int
    """How many files were new or had changed."""


def read_graph(file: Path) -> SymbolGraph | None:
    """The saved graph; `None` if there is none, or one that may be replaced."""
    if not file.exists():
        return None
    text = read_text(file, "symbol graph", MAX_GRAPH_BYTES).strip()
    try:
        return SymbolGraph.model_validate_json(text)
    except ValidationError as error:
        with suppress(ValueError, RecursionError):
            refuse_newer(json.loads(text), 1, f"The symbol graph {file}")
        if not text or (text.startswith("{") and '"scopes"' in text):
            return None
        raise InputError(
            f"{file} is not a symbol graph, and was left as it is.",
            "Delete it, or name another file in AD_SYMBOL_PATH.",
        ) from error


def export_graph(repo: Path, file: Path) -> Export:
    """Return the repo's graph. Only the files that changed since `file` was saved are parsed."""
    paths = python_files(repo)
    saved = read_graph(file) or SymbolGraph(service=repo.name, scopes=[])
    if saved.hashes is None and saved.scopes and _newer_than_source(saved, file, repo, paths):
        return Export(saved, written=False, parsed=0)

    modules = {scope.source_file: scope for scope in saved.scopes}
    graph = SymbolGraph(service=repo.name, scopes=[])
    graph.hashes = {}
    parsed = 0
    for path in paths:
        try:
            source = read_file(repo, path)
            graph.hashes[path] = source_hash(source)
            unchanged = (saved.hashes or {}).get(path) == graph.hashes[path]
            if unchanged and path in modules:
                graph.scopes.append(modules[path])
            elif unchanged and path in saved.skipped:
                graph.skipped[path] = saved.skipped[path]
            else:
                parsed += 1
                graph.scopes.append(outline(source))
        except InputError as error:
            graph.skipped[path] = error.problem
    if not parsed and (graph.hashes, graph.skipped) == (saved.hashes, saved.skipped):
        return Export(saved, written=False, parsed=0)
    _write(graph, file)
    return Export(graph, written=True, parsed=parsed)


def _newer_than_source(graph: SymbolGraph, file: Path, repo: Path, paths: list[str]) -> bool:
    """Without hashes, a graph is current if it covers the code and was saved after it."""
    covered = {repo / scope.source_file for scope in graph.scopes}
    files = {repo / path: (repo / path).stat() for path in paths}
    saved = file.stat().st_mtime_ns
    return covered <= files.keys() and all(
        stat.st_mtime_ns <= saved and (path in covered or not stat.st_size)
        for path, stat in files.items()
    )


def _write(graph: SymbolGraph, file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, graph.model_dump_json().encode() + b"\n")
    except OSError as error:
        raise InputError(
            f"Cannot write the symbol graph {file}: {error.strerror}.",
            "Check that you can write there, and that the disk has room.",
        ) from error
