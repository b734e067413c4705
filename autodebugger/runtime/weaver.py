"""Rewrites a file's syntax tree, and swaps the result into its live functions.

The whole module is compiled twice, as it is and as the layers rewrote it, and neither is executed.
Code objects are paired by where they nest, and each live function whose code equals an original
gets that original's pair. A frame that has started keeps the code that it started with.
"""

from __future__ import annotations

from types import CodeType

from . import heap, imports, native, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from collections.abc import Callable, Iterable, Mapping
    from types import FunctionType
    from typing import Any

    Rewrite = Callable[[ast.Module], None]

_SECOND_LOOKS = (0.25, 2.0)
"""Seconds after a swap. A frame that was running then may since have made closures of old code."""


class WeaveError(Exception):
    """The file cannot be rewritten, and stays as it was."""


class _File:
    def __init__(self, path: str, source: bytes, filename: str) -> None:
        self.source = source
        self.filename = filename
        try:
            self.original = self.woven = sources.compile_module(source, filename)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise WeaveError(f"{path} does not compile: {error}") from None
        self.layers: dict[str, Rewrite] = {}
        self.pairs: dict[CodeType, CodeType] = {}
        self.loaded = False
        self.namespaces: list[dict[str, Any]] = []
        self.names = 0
        """How many names its modules had at the last swap. While that grows, they are loading."""
        self.looks: list[float] = []

    def rewrite(self, layers: dict[str, Rewrite]) -> None:
        woven = self.original
        pairs: dict[CodeType, CodeType] = {}
        if layers:
            try:
                tree = sources.parse(self.source)
                tree.compiled = self.original
                for name in sorted(layers):
                    layers[name](tree)
                woven = _compiled(tree, self.filename)
            except WeaveError:
                raise
            except Exception as error:
                raise WeaveError(f"{self.filename} cannot be rewritten: {error!r}") from error
            _pair(self.original, woven, pairs)
        self.layers, self.woven, self.pairs = layers, woven, pairs

    def swap(self, functions: Iterable[FunctionType]) -> int:
        swapped = 0
        for function in functions:
            self.loaded = True
            original = sources.original_of(function.__code__)
            code = self.pairs.get(original, original)
            if code is not original:
                sources.remember_original(code, original)
                swapped += 1
            if function.__code__ is not code:
                function.__code__ = code
        return swapped


_files: dict[str, _File] = {}
_lock = native.RLock()


def weave_many(rewrites: Mapping[str, Rewrite | None], layer: str) -> dict[str, int | WeaveError]:
    """Put a layer on the files at these real paths, or with `None` take it off.

    A rewrite edits the tree in place; `tree.compiled` is the code of the file as it was. Returns
    for each file how many live functions now differ.
    """
    outcomes: dict[str, int | WeaveError] = {}
    if not rewrites:
        return outcomes
    with _lock:
        imports.watch()
        imports.rewriter = _on_import
        namespaces = _namespaces(rewrites)
        for path, functions in heap.functions_in(rewrites).items():
            try:
                file = _files.get(path) or _read(path, functions)
                layers = {name: other for name, other in file.layers.items() if name != layer}
                rewrite = rewrites[path]
                file.rewrite({**layers, layer: rewrite} if rewrite else layers)
            except WeaveError as error:
                outcomes[path] = error
                continue
            _files[path] = file
            file.namespaces = namespaces.get(path, [])
            file.names = sum(map(len, file.namespaces))
            file.looks = [native.monotonic() + delay for delay in _SECOND_LOOKS]
            if functions and file.layers:
                imports.announce(path, file.woven)
            outcomes[path] = file.swap(functions)
            if not file.layers:
                del _files[path]
    return outcomes


def unweave_layer(layer: str) -> None:
    with _lock:
        weave_many({path: None for path, file in _files.items() if layer in file.layers}, layer)


def unweave_all() -> None:
    with _lock:
        for layer in {name for file in _files.values() for name in file.layers}:
            unweave_layer(layer)
        imports.rewriter = None


def source_of(path: str) -> bytes | None:
    """The source that a woven file was loaded from, whatever the disk holds by now."""
    file = _files.get(path)
    return file.source if file else None


def is_loaded(path: str) -> bool:
    file = _files.get(path)
    return file is not None and file.loaded


def catch_up(*, now: bool = False) -> None:
    """Swap the functions that old frames have made since: above all, a module still loading."""
    with _lock:
        due = {}
        for path, file in _files.items():
            names = sum(map(len, file.namespaces))
            if file.looks and file.looks[0] <= native.monotonic():
                del file.looks[0]
                file.namespaces = _namespaces([path]).get(path, [])
            elif names <= file.names and not now:
                continue
            file.names = names
            due[path] = file
        if due:
            for path, functions in heap.functions_in(due).items():
                due[path].swap(functions)


def after_fork() -> None:
    """The thread that held the lock, if one did, is not in the child."""
    global _lock
    _lock = native.RLock()


def _on_import(path: str, code: CodeType) -> CodeType:
    # Looked up before locking: an import must not wait for work on other files.
    if path not in _files:
        return code
    with _lock:
        file = _files.get(path)
        if file is None:
            return code
        if file.original != code or file.filename != code.co_filename:
            layers = _files.pop(path).layers
            file = _File(path, _source(path), code.co_filename)
            if file.original != code:
                return code
            file.rewrite(layers)
            _files[path] = file
        file.loaded = True
        file.looks = []
        return file.woven


def _source(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            source = file.read(sources.MAX_BYTES + 1)
    except OSError as error:
        raise WeaveError(f"the source of {path} cannot be read: {error.strerror}") from None
    if len(source) > sources.MAX_BYTES:
        raise WeaveError(f"{path} is larger than {sources.MAX_BYTES >> 20} MB")
    return source


def _read(path: str, functions: list[FunctionType]) -> _File:
    file = _File(path, _source(path), functions[0].__code__.co_filename if functions else path)
    if functions and not sources.is_running(path, file.original, functions):
        raise WeaveError(f"{path} has changed on disk since the service loaded it")
    return file


def _namespaces(paths: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    endings = tuple(path.replace("\\", "/").rpartition("/")[2] for path in paths)
    found: dict[str, list[dict[str, Any]]] = {}
    for _, filename, _, namespace in heap.modules():
        if filename.endswith(endings):
            found.setdefault(heap.real_path(filename), []).append(namespace)
    return found


def _compiled(tree: Any, filename: str) -> CodeType:
    try:
        return sources.compile_module(tree, filename)
    except TypeError:
        import ast

        # A layer has left nodes with no line. Filling them in takes longer than compiling does.
        return sources.compile_module(ast.fix_missing_locations(tree), filename)


def _children(code: CodeType) -> dict[tuple[str, int], list[CodeType]]:
    children: dict[tuple[str, int], list[CodeType]] = {}
    for constant in code.co_consts:
        if type(constant) is CodeType:
            children.setdefault((constant.co_name, constant.co_firstlineno), []).append(constant)
    return children


def _pair(original: CodeType, woven: CodeType, pairs: dict[CodeType, CodeType]) -> None:
    """Pair what is inside these two. Where a layer has copied a function, the last copy counts."""
    copies_at = _children(woven)
    for place, originals in _children(original).items():
        copies = copies_at.get(place, [])
        if len(originals) > 1:
            # Lambdas on one line. The compiler merges equal ones, so order alone would mislead.
            unchanged = [code for code in originals if code in copies]
            originals = [code for code in originals if code not in unchanged]
            copies = [code for code in copies if code not in unchanged]
        if not originals or len(copies) % len(originals):
            continue
        for index, copy in enumerate(copies):
            code = originals[index % len(originals)]
            if copy == code:
                pairs.pop(code, None)
                continue
            _pair(code, copy, pairs)
            # A closure's cells are fixed, so only code with the same free variables fits it.
            if copy.co_freevars == code.co_freevars:
                sources.remember_original(copy, code)
                pairs[code] = copy
