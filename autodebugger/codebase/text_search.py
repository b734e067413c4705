"""Searching the text of the repo's files."""

import math
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import regex

from autodebugger.codebase.excerpt import shown_lines
from autodebugger.codebase.files import is_test_file, read_file, repo_files
from autodebugger.support.errors import InputError

MAX_PATTERN = 1000
SEARCH_SECONDS = 20.0

_REPEAT = regex.compile(r"\{(\d*),?(\d*)\}")
_MAX_REPEATS = 100_000


def matching_lines(
    repo: Path,
    pattern: str,
    *,
    files: str = "",
    is_regex: bool = False,
    ignore_case: bool = False,
    seconds: float = SEARCH_SECONDS,
) -> Iterator[tuple[str, int, str]]:
    """Each matching line's file, number and text. `files` is a path, a folder or a glob."""
    compiled = _compiled(pattern, is_regex, ignore_case)
    paths = [path for path in repo_files(repo) if _chosen(path, files)]
    if files and not paths:
        raise InputError(
            f"None of the repo's files matches {files!r}.", "Give a folder, or a glob such as *.py."
        )
    deadline = time.monotonic() + seconds

    def found_in(text: str) -> bool:
        left = deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return compiled.search(text, timeout=left) is not None

    try:
        for path in sorted(paths, key=is_test_file):
            try:
                source = read_file(repo, path)
            except InputError:
                continue
            if is_regex or found_in(source.text):
                for number, line in enumerate(shown_lines(source), 1):
                    if found_in(line):
                        yield path, number, line
    except TimeoutError:
        raise InputError(
            f"The search took more than {seconds:g} s.", "Simplify the pattern, or narrow `files`."
        ) from None


def _compiled(pattern: str, is_regex: bool, ignore_case: bool) -> "regex.Pattern[str]":
    if not pattern or len(pattern) > MAX_PATTERN or "\n" in pattern:
        raise InputError(f"A pattern is one line of 1 to {MAX_PATTERN} characters.")
    # The library unrolls counted repeats as it compiles, where its timeout does not reach.
    least = (max(int(count or 1), 1) for count, _ in _REPEAT.findall(pattern))
    if is_regex and math.prod(least) > _MAX_REPEATS:
        raise InputError(f"{pattern!r} repeats too much.", "Use + or * in place of the counts.")
    try:
        flags = regex.IGNORECASE if ignore_case else 0
        return regex.compile(pattern if is_regex else regex.escape(pattern), flags)
    except (regex.error, RecursionError) as error:
        raise InputError(
            f"{pattern!r} is not a regular expression: {error}.", "Escape it, or search for text."
        ) from error


def _chosen(path: str, files: str) -> bool:
    files = files.removeprefix("./").rstrip("/")
    globs = (files, f"*/{files}", f"{files}/*", files.replace("**/", ""))
    return files in ("", ".", path) or any(fnmatch(path, glob) for glob in globs)
