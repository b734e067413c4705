"""Patches that get past a command by changing what it checks, and not the code."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.codebase.text import SourceFile

_SUPPRESSION = re.compile(
    r"#.*?(noqa|nosec|type: *ignore|(?:pylint|pyright|mypy|ty|ruff|flake8|fmt|isort) *:"
    r"|pragma: *no cover)|(no_type_check|\bpytest\b|SkipTest|doctest:|sys\.modules|os\._exit"
    r"|\b(?:exit|SystemExit)\(0?\))",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"\.?(ruff\.toml|mypy\.ini|flake8|pylintrc(\.toml)?|pyrightconfig\.json|ty\.toml|coveragerc"
    r"|isort\.cfg|bandit|pre-commit-config\.yaml|gitignore|ignore)"
    r"|(gnu)?makefile|justfile|sitecustomize\.py",
    re.IGNORECASE,
)
_TOOL_SECTION = re.compile(
    r"^\[+(?:tool[.:]|flake8|mypy|pycodestyle|pylint|isort|coverage).*?(?=^\[|\Z)", re.M | re.S
)


def silences(patch: Patch, checkers: Collection[str]) -> list[str]:
    """Say each way in which it does. `checkers` are the files that hold tests or run them."""
    return [f"{c.path}: {why}." for c in patch.changes for why in _ways(c, checkers)]


def _ways(change: FileChange, checkers: Collection[str]) -> Iterator[str]:
    before, after = (SourceFile(change.path, d or b"").text for d in (change.before, change.after))
    name = PurePosixPath(change.path).name
    sections = name in ("pyproject.toml", "setup.cfg")
    if change.path in checkers or _examples(before) - _examples(after):
        yield "it edits the tests"
    elif _SETTINGS.fullmatch(name) or (
        sections and _TOOL_SECTION.findall(before) != _TOOL_SECTION.findall(after)
    ):
        yield "it changes what the command checks"
    elif before.strip() and not after.strip():
        yield "it removes the whole file"
    elif name.endswith((".py", ".pyi")):
        added = _suppressions(after) - _suppressions(before)
        yield from (f"it adds `{word}`, which can switch a check off" for word in added)


def _suppressions(text: str) -> Counter[str]:
    return Counter(comment or code for comment, code in _SUPPRESSION.findall(text))


def _examples(text: str) -> set[str]:
    """The docstrings that are doctests."""
    with suppress(SyntaxError, ValueError, RecursionError):
        values = (n.value for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Constant))
        return {value for value in values if isinstance(value, str) and ">>> " in value}
    return set()
