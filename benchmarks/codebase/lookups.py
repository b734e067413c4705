"""What a look-up costs in a 200,000-line repo, against indexing that repo once.

The repo is a scratch copy of this interpreter's standard library, so it is real code. Each
figure is the processor time of the first question in a new process, with nothing cached.

    uv run python benchmarks/codebase/lookups.py [--lines N]
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil

from autodebugger.codebase.graph import export_graph
from autodebugger.codebase.symbols import NoSuchSymbolError, Symbols
from autodebugger.codebase.text_search import matching_lines
from autodebugger.codebase.usages import UsageSearch

ASKED_ABOUT = ("json", "logging", "email", "asyncio")
NOT_COPIED = {"site-packages", "test", "tests", "idle_test", "pydoc_data", "encodings"}


def make_repo(repo: Path, wanted: int) -> tuple[int, int]:
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(file.relative_to(library) for file in library.rglob("*.py"))
    paths = [path for path in paths if NOT_COPIED.isdisjoint(path.parts)]
    files = lines = 0
    for path in sorted(paths, key=lambda path: path.parts[0] not in ASKED_ABOUT):
        if lines >= wanted and path.parts[0] not in ASKED_ABOUT:
            break
        # Under a package of its own, with its imports to match, it is not the real library.
        text = (library / path).read_bytes()
        for package in ASKED_ABOUT:
            text = text.replace(f"from {package}".encode(), f"from app.{package}".encode())
        copy = repo / "app" / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text)
        files, lines = files + 1, lines + text.count(b"\n")
    (repo / "app/__init__.py").touch()
    subprocess.run(["git", "init", "--quiet", repo], check=True)
    subprocess.run(["git", "add", "--all"], cwd=repo, check=True)
    return files, lines


def find(repo: Path, name: str) -> str:
    try:
        return f"{len(Symbols(repo).find(name).definitions)} found"
    except NoSuchSymbolError as error:
        return error.next_step.split(",")[0]


def usages(repo: Path, name: str) -> str:
    symbols = Symbols(repo)
    found = UsageSearch(symbols, symbols.find(name).definitions).find(limit=40)
    return f"{sum(usage.found_by == 'jedi' for usage in found)} of {len(found)} by jedi"


def search(repo: Path, text: str) -> str:
    return f"{len(list(matching_lines(repo, text)))} lines"


def export(repo: Path, _: str) -> str:
    return f"{export_graph(repo, repo.with_name('symbols.json')).parsed} files parsed"


QUESTIONS = [
    (find, "JSONDecoder.raw_decode"),
    (find, "RotatingFileHandler.__init__"),
    (find, "close"),
    (find, "raw_decod"),
    (usages, "JSONDecoder.raw_decode"),
    (usages, "email.errors.HeaderParseError"),
    (search, "Expecting value"),
    (export, "everything"),
    (export, "again, unchanged"),
]


def processor_seconds() -> float:
    """Ours, git's and jedi's. Unlike the clock, it hardly depends on what else is running."""
    us = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (us, *us.children()))


def ask(repo: Path, number: int) -> None:
    function, argument = QUESTIONS[number]
    start = processor_seconds()
    answer = function(repo, argument)
    print(json.dumps([processor_seconds() - start, answer]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, default=200_000)
    parser.add_argument("--ask", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ask:
        return ask(Path(options.ask[0]), int(options.ask[1]))

    with tempfile.TemporaryDirectory() as folder:
        repo = Path(folder).resolve() / "repo"
        files, lines = make_repo(repo, options.lines)
        print(f"{lines:,} lines in {files} files; Python {sys.version.split()[0]}", end="; ")
        print(f"{os.cpu_count()} cores")
        command = [sys.executable, __file__, "--ask", str(repo)]
        results = [
            json.loads(subprocess.check_output([*command, str(n)])) for n in range(len(QUESTIONS))
        ]
    indexing = results[QUESTIONS.index((export, "everything"))][0]
    for (function, argument), (seconds, answer) in zip(QUESTIONS, results, strict=True):
        question = f"{function.__name__} {argument}"
        print(f"{question:36} {seconds:6.2f} s {seconds / indexing:7.1%} of an export  {answer}")


if __name__ == "__main__":
    main()
