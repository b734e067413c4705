"""Whether the source on disk is the code that the process runs."""

from __future__ import annotations

import _imp
import gc
import os
import re
import sys
import warnings
from contextlib import suppress
from types import CodeType

from . import heap, import_hook, originals, recompilers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FunctionType
    from typing import Any

MAX_BYTES = 2**20
"""Compiling stops every thread, for about 0.4 s at this size. The trial server raises it."""
BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
"""The fields in which a node holds statements."""

_NAME = "<autodebugger>"
_QUIET = ("ignore", None, Warning, re.compile(re.escape(_NAME)), 0)
_TRIM_AFTER_BYTES = 100_000
"""Compiling takes about a hundred times the size of the source."""
_COLLECTED_BLOCKS = 600_000
"""A collection stops every thread, for up to about 0.2 s at this size."""
_parsed_bytes = 0
_PIECE_CHARACTERS = 20_000
_DEFINITION = re.compile(r"^(?:@|def |async def |class )", re.MULTILINE)


def parse(source: bytes | str) -> Any:
    return _compile(source, recompilers.ONLY_AST)


def compile_module(source: Any, filename: str) -> CodeType:
    """Compile text or a tree as an import would."""
    code: CodeType = _compile(source, 0)
    _imp._fix_co_filename(code, filename)  # type: ignore[attr-defined]
    return code


def _compile(source: Any, flags: int) -> Any:
    """The service has heard this file's warnings once, and may have made them errors since."""
    global _parsed_bytes
    _parsed_bytes += len(source) if type(source) is bytes else 0
    filters: Any = warnings.filters
    filters.insert(0, _QUIET)
    try:
        return compile(source, _NAME, "exec", flags, dont_inherit=True)
    finally:
        with suppress(ValueError):
            filters.remove(_QUIET)


def return_memory() -> None:
    """After much compiling, give back what was freed. Python and glibc would keep it."""
    global _parsed_bytes
    if _parsed_bytes > _TRIM_AFTER_BYTES:
        _parsed_bytes = 0
        # Only a full collection empties the free lists, whose few objects hold whole arenas.
        if gc.isenabled() and sys.getallocatedblocks() < _COLLECTED_BLOCKS:
            gc.collect()
        with suppress(ImportError, OSError, AttributeError, TypeError):
            import ctypes

            ctypes.CDLL(None).malloc_trim(0)


class Source:
    """A file's text, and what the process makes of it, with any library that recompiles it."""

    def __init__(self, text: bytes, filename: str, loader: Any) -> None:
        self.text = text
        self.filename = filename
        self._loader = loader if recompilers.transforms(loader) else None
        self._checked: dict[tuple[int, int], bytes] = {}
        """By the place of a `def`: its node as `@typechecked` left it, pickled."""
        self._recompiled: set[tuple[Any, ...]] = set()
        self.module = compile_module(self.tree() if self._loader else text, filename)
        """What an import runs."""
        self.running = self.module
        """The same, with the functions that have been recompiled since in their places."""

    def tree(self) -> Any:
        """A new tree, which compiles to `running`."""
        tree = parse(self.text)
        if self._loader:
            tree = recompilers.loaders_tree(self._loader, self.text, tree, self.filename) or tree
        if self._checked:
            import pickle

            for block, index in _definitions(tree):
                if node := self._checked.get((block[index].lineno, block[index].col_offset)):
                    block[index] = pickle.loads(node)
        return tree

    def pieces(self) -> Iterator[Any]:
        """`tree()` as consecutive trees. Python seldom gives back what a large one has taken."""
        if self._loader or self._checked or len(self.text) < _PIECE_CHARACTERS:
            yield self.tree()
            return
        from importlib.util import decode_source

        text, start, size = decode_source(self.text), 0, _PIECE_CHARACTERS
        while start < len(text):
            definition = _DEFINITION.search(text, start + size)
            end = definition.start() if definition else len(text)
            try:
                tree = parse("\n" * text.count("\n", 0, start) + text[start:end])
            except SyntaxError:  # It was cut inside a string, or after a decorator.
                if not definition:
                    raise
                size += size // 4
                continue
            yield tree
            start, size = end, _PIECE_CHARACTERS

    def is_running(self, path: str, functions: list[FunctionType]) -> bool:
        """Tell whether this text, just read from `path`, is what the process loaded."""
        if path in import_hook.imported:
            self.adopt(functions)
            return import_hook.imported[path][1] == self.module
        return not self._strangers(functions) or (
            self.adopt(functions) and not self._strangers(functions)
        )

    def adopt(self, functions: list[FunctionType]) -> bool:
        """Take in those that `@typechecked` made of this text, and tell whether there were any."""
        if not recompilers.has_typeguard():
            return False
        import pickle

        before = len(self._recompiled)
        for essence, function in self._strangers(functions).items():
            # Without the decorator, the function's first line may be a later one.
            name, first = function.__code__.co_name, function.__code__.co_firstlineno
            lines = [c.co_firstlineno for c in heap.nested_code(self.module) if c.co_name == name]
            line = max((line for line in lines if line <= first), default=first)
            with suppress(Exception):  # It is the library's private class, on any text.
                tree = parse(self.text)
                node = recompilers.typechecked(tree, function.__qualname__, line)
                made = set(map(_essence, heap.nested_code(compile_module(tree, self.filename))))
                if node and essence in made:
                    self._recompiled |= made
                    if "<locals>" not in function.__qualname__:
                        self._checked[node.lineno, node.col_offset] = pickle.dumps(node)
        if len(self._recompiled) == before:
            return False
        self.running = compile_module(self.tree(), self.filename)
        return True

    def _strangers(self, functions: list[FunctionType]) -> dict[tuple[Any, ...], FunctionType]:
        # A decorator may give a function's code another name or other flags, so those don't count.
        known = {*map(_essence, heap.nested_code(self.module)), *self._recompiled}
        running = {_essence(originals.original_of(heap.code_of(f))): f for f in functions}
        return {essence: f for essence, f in running.items() if essence not in known}


def loader_of(namespaces: list[dict[str, Any]]) -> Any:
    return dict.get(namespaces[0], "__loader__") if namespaces else None


def _definitions(node: Any) -> Iterator[tuple[list[Any], int]]:
    """Where each function that is in no other stands."""
    for field in BLOCKS:
        for index, child in enumerate(getattr(node, field, ())):
            if type(child).__name__.endswith("FunctionDef"):
                yield getattr(node, field), index
            else:
                yield from _definitions(child)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = tuple((type(constant), constant) for constant in code.co_consts)
    return code.co_firstlineno, code.co_code, code.co_names, constants


def loaded_files() -> dict[str, dict[str, Any]]:
    """For each of the service's own files: the hash of what was loaded, and whether it is stale.

    `witnessed` is false for a file loaded before the runtime, of which only the functions can be
    compared. The hash is empty where the loaded source is not known, as with a stale `.pyc`.
    A file that is too large to compile is judged by its hash alone.
    """
    report = {}
    modules = heap.own_modules()
    paths = [path for path in modules if os.path.splitext(path)[1] != ".pyc"]
    for path, functions in heap.functions_in({*paths, *import_hook.imported}).items():
        on_disk, running = "", False
        with suppress(OSError, SyntaxError, ValueError, RecursionError), open(path, "rb") as file:
            text = file.read()
            on_disk = import_hook.sha256(text)
            loader = loader_of([heap.namespace_of(modules[path])] if path in modules else [])
            running = len(text) > MAX_BYTES or Source(text, path, loader).is_running(
                path, functions
            )
        digest = import_hook.imported[path][0] if path in import_hook.imported else on_disk
        if digest == on_disk and not running:
            digest = ""
        report[path] = {
            "sha256": digest,
            "stale": not digest or digest != on_disk,
            "witnessed": path in import_hook.imported,
        }
    return_memory()
    return report
