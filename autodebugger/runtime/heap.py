"""Finding the process's functions and modules, without running any of its code."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import contextmanager
from itertools import chain, compress, repeat, starmap
from operator import is_
from types import CodeType, FunctionType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

RUNTIME = os.path.dirname(os.path.realpath(__file__)) + os.sep
LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages", "__pypackages__", "node_modules"})

_STANDARD = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_FROZEN_BY_PYTHON = 1000
"""Some versions freeze a few hundred objects by themselves."""
_NAMESPACE_DEPTH = 8
_namespace = vars(ModuleType)["__dict__"].__get__
_real: dict[str, str] = {}
_shared: list[list[FunctionType]] = []


def real_path(filename: str) -> str:
    """The real path behind a code object's or a module's file name."""
    path = _real.get(filename)
    if path is None:
        if filename.startswith("<") or "\0" in filename:
            return filename
        folder, name = os.path.split(filename)
        if folder not in _real:
            _real[folder] = os.path.realpath(folder)
        path = os.path.join(_real[folder], name)
        path = _real[filename] = os.path.realpath(path) if os.path.islink(path) else path
    return path


def is_installed(path: str) -> bool:
    return not LIBRARY_FOLDERS.isdisjoint(path.split(os.sep))


def is_ours_or_pythons(path: str) -> bool:
    """The code that the runtime itself runs on, and so must leave alone."""
    return path.startswith(RUNTIME) or (path.startswith(_STANDARD) and not is_installed(path))


def is_library(path: str) -> bool:
    return is_installed(path) or is_ours_or_pythons(path)


def modules() -> Iterator[tuple[str, str, ModuleType, dict[str, Any]]]:
    """The name, file name, module and namespace of all that was loaded from Python files."""
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            namespace = _namespace(module) or {}
            filename = namespace.get("__file__")
            if type(filename) is str and not filename.endswith((".so", ".pyd")):
                yield name, filename, module, namespace


def own_modules() -> dict[str, ModuleType]:
    """The modules that are no library's, by real path, in the order of `sys.modules`."""
    found: dict[str, ModuleType] = {}
    for _, filename, module, _ in modules():
        if not is_library(filename):
            path = real_path(filename)
            if not is_library(path) and not path.startswith("<"):
                found.setdefault(path, module)
    return found


def loaded_modules(repo: str) -> dict[str, ModuleType]:
    """The repo's own modules by relative path. A module follows those that it imported."""
    root = os.path.join(os.path.realpath(repo), "")
    found = {
        path[len(root) :].replace(os.sep, "/"): module
        for path, module in own_modules().items()
        if path.startswith(root)
    }
    # The script is in `sys.modules` from the start, though it is the last to finish loading.
    main = sys.modules.get("__main__")
    return dict(sorted(found.items(), key=lambda item: item[1] is main))


def live_functions() -> list[FunctionType]:
    """Every Python function in the process."""
    if _shared:
        return _shared[0]
    functions = list(_tracked_functions())
    if gc.get_freeze_count() > _FROZEN_BY_PYTHON:
        functions = list({id(f): f for f in chain(functions, _reachable_functions())}.values())
    return functions


@contextmanager
def one_scan() -> Iterator[None]:
    """Inside, `live_functions` gives what it found at the start."""
    _shared.append(live_functions())
    try:
        yield
    finally:
        _shared.pop()


def functions_in(paths: Iterable[str]) -> dict[str, list[FunctionType]]:
    """The live functions of each of these files, given by real path."""
    found: dict[str, list[FunctionType]] = {path: [] for path in paths}
    names = {os.path.basename(path) for path in found}
    lists: dict[str, list[FunctionType] | None] = {}
    for function in live_functions():
        filename = function.__code__.co_filename
        if filename not in lists:
            # Resolving a path is a system call, and each hands the interpreter to a busy thread.
            likely = os.path.basename(filename) in names or not is_library(filename)
            lists[filename] = found.get(real_path(filename)) if likely else None
        functions = lists[filename]
        if functions is not None:
            functions.append(function)
    return found


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and all the code inside it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested_code(constant)


def _tracked_functions() -> Iterator[Any]:
    """Filter the collector's list inside the one C call that consumes this.

    The list holds tuples that other threads are still filling. Were such a thread to run while we
    hold the list, resizing its tuple would raise SystemError in the service.
    """
    objects: list[Any] = []
    fill = map(objects.extend, starmap(gc.get_objects, [()]))
    functions = compress(objects, map(is_, map(type, objects), repeat(FunctionType)))
    empty = starmap(objects.clear, [()])
    return chain(filter(None, fill), functions, filter(None, empty))


def _reachable_functions() -> Iterator[FunctionType]:
    """What the service's own namespaces lead to: `gc.freeze()` hides it from the collector."""
    level: list[Any] = [_namespace(module) for module in own_modules().values()]
    seen = {id(namespace) for _, _, _, namespace in modules()} | {id(sys.modules)}
    for _ in range(_NAMESPACE_DEPTH):
        fresh = {id(o): o for o in filter(gc.is_tracked, gc.get_referents(*level))}
        level = [o for key, o in fresh.items() if key not in seen]
        seen.update(fresh)
        yield from (o for o in level if type(o) is FunctionType)
