"""Rewrites a file's syntax tree, and swaps the result into its live functions.

The module is compiled as it is, and again as the layers rewrote it, and neither is executed. The
second time it is compiled in parts, since no other thread runs while the compiler does. Code
objects are paired by where they nest, and each live function whose code equals an original gets
that original's pair. A frame that has started keeps the code that it started with.
"""

from __future__ import annotations

from types import CodeType

from .. import native
from . import heap, import_hook, originals, recompilers, source_match

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from types import FunctionType
    from typing import Any, TypeVar

    Rewrite = Callable[[ast.Module], None]
    Layer = TypeVar("Layer")

_SECOND_LOOKS = (0.25, 2.0)
"""Seconds after a swap. A frame that was running then may since have made closures of old code."""
_LOOKS_FOR_LEFTOVERS = (0.25, 2.0, 10.0, 60.0)
"""Seconds after a restore, for as long as something holds rewritten code."""
_PART_LINES = 300
_OPTIMIZED = 0x01


class RewriteError(Exception):
    """The file cannot be rewritten, and stays as it was."""


class _File:
    def __init__(self, path: str, filename: str, loader: Any) -> None:
        try:
            self.source = source_match.Source(_text(path), filename, loader)
        except RewriteError:
            raise
        except Exception as error:
            raise RewriteError(f"{path} does not compile: {error}") from None
        self.layers: dict[str, Rewrite] = {}
        self.pairs: dict[CodeType, CodeType] = {}
        self.loaded = False
        self.namespaces: list[dict[str, Any]] = []
        self.names = 0
        """How many names its modules had at the last swap. While that grows, they are loading."""
        self.looks: list[float] = []

    def rewrite(self, layers: dict[str, Rewrite]) -> None:
        pairs: dict[CodeType, CodeType] = {}
        if layers:
            source = self.source
            try:
                ordered = [layers[name] for name in sorted(layers)]
                by_part = [layer for layer in ordered if hasattr(layer, "in_parts")]
                trees: Callable[[], Iterable[Any]] = source.pieces
                if len(by_part) < len(ordered):
                    tree = source.tree()
                    tree.compiled = source.running
                    for layer in ordered:
                        if layer not in by_part:
                            layer(tree)
                    trees = [tree].copy
                places = _children(source.running)
                for part in _parts(trees):
                    for layer in by_part:
                        layer(part)
                    _pair(places, _compiled(part, source.filename), pairs)
            except RewriteError:
                raise
            except Exception as error:
                raise RewriteError(f"{source.filename} cannot be rewritten: {error!r}") from error
        self.layers, self.pairs = layers, pairs

    def rewritten(self) -> CodeType:
        """The code for an import to run."""
        return _grafted(self.source.module, self.pairs)

    def swap(self, functions: list[FunctionType]) -> int:
        self.loaded = self.loaded or bool(functions)
        return _swap(functions, self.pairs)


_files: dict[str, _File] = {}
_choosers: dict[str, Callable[[str], Rewrite | None]] = {}
_leftover_looks: list[float] = []
_lock = native.RLock()
when_restored: list[Callable[[], None]] = []
"""Each is called once no rewritten code is left in the process."""


def in_parts(rewrite: Layer) -> Layer:
    """Mark a rewrite that needs no whole tree. It is given a few definitions at a time, last."""
    vars(rewrite)["in_parts"] = True
    return rewrite


def apply_layer(
    rewrites: Mapping[str, Rewrite | None], layer: str
) -> dict[str, int | RewriteError]:
    """Put a layer on the files at these real paths, or with `None` take it off.

    A rewrite edits the functions of the tree in place; `tree.compiled` is the code of the file as
    it was. Returns for each file how many live functions now differ.
    """
    outcomes: dict[str, int | RewriteError] = {}
    if not rewrites:
        return outcomes
    with _lock:
        import_hook.watch()
        import_hook.rewriter = _on_import
        namespaces = _namespaces(rewrites)
        for path, functions in heap.functions_in(rewrites).items():
            try:
                file = _files.get(path) or _read(path, functions, namespaces.get(path, []))
                layers = {name: other for name, other in file.layers.items() if name != layer}
                rewrite = rewrites[path]
                file.rewrite({**layers, layer: rewrite} if rewrite else layers)
            except RewriteError as error:
                outcomes[path] = error
                continue
            _files[path] = file
            file.namespaces = namespaces.get(path, [])
            file.names = sum(map(len, file.namespaces))
            file.looks = [native.monotonic() + delay for delay in _SECOND_LOOKS]
            if functions and file.layers and import_hook.observers:
                import_hook.announce(path, file.rewritten())
            outcomes[path] = file.swap(functions)
            if not file.layers:
                del _files[path]
                _leftover_looks[:] = [native.monotonic() + s for s in _LOOKS_FOR_LEFTOVERS]
    return outcomes


def rewrite_imports(layer: str, choose: Callable[[str], Rewrite | None]) -> None:
    """Until the layer is taken off, put it on each file being imported that `choose` has one for.

    `choose` gets a real path, in the thread that imports.
    """
    import_hook.watch()
    import_hook.rewriter = _on_import
    _choosers[layer] = choose


def has_layer(path: str, layer: str) -> bool:
    file = _files.get(path)
    return file is not None and layer in file.layers


def remove_layer(layer: str) -> None:
    with _lock:
        _choosers.pop(layer, None)
        apply_layer({path: None for path, file in _files.items() if layer in file.layers}, layer)


def remove_all_layers() -> None:
    with _lock:
        for layer in {name for file in _files.values() for name in file.layers}:
            remove_layer(layer)
        import_hook.rewriter = None
        _restore_leftovers()


def source_of(path: str) -> bytes | None:
    """The source that a rewritten file was loaded from, whatever the disk holds by now."""
    file = _files.get(path)
    return file.source.text if file else None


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
                if due[path].source.adopt(functions):
                    due[path].rewrite(due[path].layers)
                due[path].swap(functions)
        if _leftover_looks and _leftover_looks[0] <= native.monotonic():
            del _leftover_looks[0]
            _restore_leftovers()
        elif not _files and originals.masks_nothing():
            _restore_leftovers()  # A traceback, or garbage, may hold our code past every look.


def pair(original: CodeType, rewritten: CodeType) -> None:
    """For a module that was rewritten whole: let its functions show their original code."""
    originals.remember(rewritten, original)
    _pair(_children(original), rewritten, {})


def after_fork() -> None:
    """The thread that held the lock, if one did, is not in the child."""
    global _lock
    _lock = native.RLock()


def _swap(functions: list[FunctionType], pairs: dict[CodeType, CodeType]) -> int:
    swapped = 0
    for function in functions:
        original = originals.original_of(heap.code_of(function))
        code = pairs.get(original, original)
        if code is not original:
            originals.remember(code, original)
            swapped += 1
        if heap.code_of(function) is not code:
            function.__code__ = code
    return swapped


def _restore_leftovers() -> None:
    """Restore the closures that frames of rewritten code have made since their file was."""
    if paths := {heap.real_path(name) for name in originals.files_left()} - _files.keys():
        for functions in heap.functions_in(paths).values():
            _swap(functions, {})
    if not _files and originals.unmask():
        _leftover_looks.clear()
        for release in when_restored:
            release()
    source_match.return_memory()


def _on_import(path: str, code: CodeType, loader: Any) -> CodeType:
    # Looked up before locking: an import must not wait for work on other files.
    chosen = {name: new for name, choose in list(_choosers.items()) if (new := choose(path))}
    if path not in _files and not chosen:
        return code
    with _lock:
        file = _files.get(path)
        layers = {name: new for name, new in chosen.items() if name in _choosers}
        layers.update(file.layers if file else {})
        if not layers:
            return code
        if file is None or (file.source.module, file.source.filename) != (code, code.co_filename):
            _files.pop(path, None)
            file = _File(path, code.co_filename, loader)
            if file.source.module != code:
                return code
        if file.layers != layers:
            file.rewrite(layers)
        _files[path] = file
        file.loaded = True
        # `@typechecked` compiles the source again, so its functions are swapped afterwards.
        checked = recompilers.has_typeguard() or b"typeguard" in file.source.text
        file.looks = [native.monotonic() + delay for delay in _SECOND_LOOKS if checked]
        return file.rewritten()


def _text(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            source = file.read(source_match.MAX_BYTES + 1)
    except OSError as error:
        raise RewriteError(f"the source of {path} cannot be read: {error.strerror}") from None
    if len(source) > source_match.MAX_BYTES:
        raise RewriteError(f"{path} is larger than {source_match.MAX_BYTES >> 20} MB")
    return source


def _read(path: str, functions: list[FunctionType], namespaces: list[dict[str, Any]]) -> _File:
    filename = heap.code_of(functions[0]).co_filename if functions else path
    file = _File(path, filename, source_match.loader_of(namespaces))
    if functions and not file.source.is_running(path, functions):
        raise RewriteError(f"{path} has changed on disk since the service loaded it")
    return file


def _namespaces(paths: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    endings = tuple(path.replace("\\", "/").rpartition("/")[2] for path in paths)
    found: dict[str, list[dict[str, Any]]] = {}
    for _, filename, _, namespace in heap.modules():
        if filename.endswith(endings):
            found.setdefault(heap.real_path(filename), []).append(namespace)
    return found


def _parts(trees: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    """Empty the trees into small modules, whose functions compile as they would in the whole."""
    import ast

    futures, names = [], set[str]()
    for tree in trees():
        futures += [node for node in tree.body if getattr(node, "module", "") == "__future__"]
        names.update(_imported(tree))
    # A method of a name that was imported is called with other instructions.
    head = [*futures, *ast.parse("".join(f"import {name}\n" for name in names)).body]
    for tree in trees():
        for group in _groups(tree.body):
            yield ast.Module([*head, *group], [])


def _imported(node: Any) -> Iterator[str]:
    for child in (inner for field in source_match.BLOCKS for inner in getattr(node, field, ())):
        if type(child).__name__.startswith("Import"):
            names = (alias.asname or alias.name.partition(".")[0] for alias in child.names)
            yield from filter(str.isidentifier, names)
        elif not type(child).__name__.endswith("Def"):
            yield from _imported(child)


def _groups(body: list[Any]) -> Iterator[list[Any]]:
    """The statements that can hold a function, a few at a time. A long class comes in pieces."""
    group: list[Any] = []
    body.reverse()
    while body:
        node = body.pop()
        if type(node).__name__ == "ClassDef" and node.end_lineno - node.lineno > _PART_LINES:
            for members in _groups(node.body):
                yield [type(node)(**{**vars(node), "body": members})]
        elif hasattr(node, "body") or hasattr(node, "cases"):
            if group and node.end_lineno - group[0].lineno > _PART_LINES:
                yield group
                group = []
            group.append(node)
    if group:
        yield group


def _compiled(tree: Any, filename: str) -> CodeType:
    try:
        return source_match.compile_module(tree, filename)
    except TypeError:
        import ast

        # A layer has left nodes with no line. Filling them in takes longer than compiling does.
        return source_match.compile_module(ast.fix_missing_locations(tree), filename)


def _children(code: CodeType) -> dict[tuple[str, int], list[CodeType]]:
    children: dict[tuple[str, int], list[CodeType]] = {}
    for constant in code.co_consts:
        if type(constant) is CodeType:
            children.setdefault((constant.co_name, constant.co_firstlineno), []).append(constant)
    return children


def _pair(
    places: dict[tuple[str, int], list[CodeType]],
    rewritten: CodeType,
    pairs: dict[CodeType, CodeType],
) -> None:
    """Pair the code inside `rewritten`. Of a function that a layer has copied, the last counts."""
    for place, copies in _children(rewritten).items():
        if place[0] == "__annotate__":
            continue
        before = places.get(place, [])
        if len(before) > 1:
            # Lambdas on one line. The compiler merges equal ones, so order alone would mislead.
            unchanged = [code for code in before if code in copies]
            before = [code for code in before if code not in unchanged]
            copies = [code for code in copies if code not in unchanged]
        if not before or len(copies) % len(before):
            for code in (inner for copy in copies for inner in heap.nested_code(copy)):
                if any(name.startswith("__autodebugger") for name in code.co_names):
                    originals.remember(code, None)
            continue
        for index, copy in enumerate(copies):
            code = before[index % len(before)]
            if copy == code:
                pairs.pop(code, None)
                continue
            _pair(_children(code), copy, pairs)
            # A closure's cells are fixed, so only code with the same free variables fits it.
            if _is_function(code) and copy.co_freevars == code.co_freevars:
                originals.remember(copy, code)
                pairs[code] = copy


def _is_function(code: CodeType) -> bool:
    return bool(code.co_flags & _OPTIMIZED) and not code.co_name.startswith("<generic parameters")


def _grafted(code: CodeType, pairs: dict[CodeType, CodeType]) -> CodeType:
    """A module's or a class's code, with the rewritten functions in place of its own."""
    if _is_function(code):
        return pairs.get(code, code)
    constants = (_grafted(c, pairs) if type(c) is CodeType else c for c in code.co_consts)
    return code.replace(co_consts=tuple(constants))
