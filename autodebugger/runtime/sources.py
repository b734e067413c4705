"""Whether the source on disk is the code that the process runs."""

from __future__ import annotations

import _imp
import os
import re
import warnings
import weakref
from contextlib import suppress
from types import CodeType

from . import heap, imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FunctionType
    from typing import Any

MAX_BYTES = 4 * 2**20

_NAME = "<autodebugger>"
_QUIET = ("ignore", None, Warning, re.compile(re.escape(_NAME)), 0)
_ONLY_AST = 0x400
_originals: dict[int, tuple[Any, CodeType]] = {}


def parse(source: bytes) -> Any:
    return _compile(source, _ONLY_AST)


def compile_module(source: Any, filename: str) -> CodeType:
    """Compile text or a tree as an import would."""
    code: CodeType = _compile(source, 0)
    _imp._fix_co_filename(code, filename)  # type: ignore[attr-defined]
    return code


def _compile(source: Any, flags: int) -> Any:
    """The service has heard this file's warnings once, and may have made them errors since."""
    filters: Any = warnings.filters
    filters.insert(0, _QUIET)
    try:
        return compile(source, _NAME, "exec", flags, dont_inherit=True)
    finally:
        with suppress(ValueError):
            filters.remove(_QUIET)


def remember_original(rewritten: CodeType, original: CodeType) -> None:
    """Kept by identity for as long as `rewritten` lives: equal code may have another origin."""
    key, forget = id(rewritten), _originals.pop
    _originals[key] = (weakref.ref(rewritten, lambda _: forget(key, None)), original)


def original_of(code: CodeType) -> CodeType:
    entry = _originals.get(id(code))
    return entry[1] if entry else code


def is_running(path: str, module: CodeType, functions: Iterable[FunctionType]) -> bool:
    """Tell whether `module`, just compiled from `path`, is what the process loaded."""
    if path in imports.imported:
        return imports.imported[path][1] == module
    # A decorator may give a function's code another name or other flags, so those don't count.
    compiled = {_essence(code) for code in heap.nested_code(module)}
    return all(_essence(original_of(f.__code__)) in compiled for f in functions)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = tuple((type(constant), constant) for constant in code.co_consts)
    return code.co_firstlineno, code.co_code, code.co_names, constants


def loaded_files() -> dict[str, dict[str, Any]]:
    """For each of the service's own files: the hash of what was loaded, and whether it is stale.

    `witnessed` is false for a file loaded before the runtime, of which only the functions can be
    compared. The hash is empty where the loaded source is not known, as with a stale `.pyc`.
    """
    report = {}
    paths = [path for path in heap.own_modules() if os.path.splitext(path)[1] != ".pyc"]
    for path, functions in heap.functions_in({*paths, *imports.imported}).items():
        on_disk, running = "", False
        with suppress(OSError, SyntaxError, ValueError, RecursionError), open(path, "rb") as file:
            source = file.read()
            on_disk = imports.sha256(source)
            running = is_running(path, compile_module(source, path), functions)
        digest = imports.imported[path][0] if path in imports.imported else on_disk
        if digest == on_disk and not running:
            digest = ""
        report[path] = {
            "sha256": digest,
            "stale": not digest or digest != on_disk,
            "witnessed": path in imports.imported,
        }
    return report
