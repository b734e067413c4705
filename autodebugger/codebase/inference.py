"""jedi, set up so that it runs none of the repo's code and takes no settings from the repo.

jedi's defaults would read `.jedi/project.json`, start the interpreter in `VIRTUAL_ENV`, and
import compiled modules from wherever that interpreter can.
"""

import atexit
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jedi  # type: ignore[import-untyped]
from jedi.api.environment import Environment, InterpreterEnvironment  # type: ignore[import-untyped]
from parso.grammar import load_grammar

from autodebugger.codebase.text import SourceFile
from autodebugger.support.scratch import scratch_folder

# The service may run a newer Python than the debugger.
_GRAMMAR = "3.14"
_LOCK = threading.RLock()


class _SyntaxOnly(InterpreterEnvironment):  # type: ignore[misc]
    def get_grammar(self) -> Any:
        return load_grammar(version=_GRAMMAR)


class _StandardLibraryOnly(Environment):  # type: ignore[misc]
    """A child of our own interpreter. jedi imports compiled modules from this path alone."""

    def get_grammar(self) -> Any:
        return load_grammar(version=_GRAMMAR)

    def get_sys_path(self) -> list[str]:
        library = sysconfig.get_path("stdlib")
        return [library, os.path.join(library, "lib-dynload")]


@contextmanager
def parsed(source: SourceFile) -> Iterator[Any]:
    """A jedi script for listing the file's own names. It must not be asked to follow imports."""
    with _LOCK:
        _configure()
        # Else jedi would parse each file as an edit of the one before.
        jedi.settings.fast_parser = False
        project = jedi.Project(os.devnull, sys_path=[], smart_sys_path=False)
        script = jedi.Script(source.text, project=project, environment=_SyntaxOnly())
        # To tell which of two `def`s is reachable, jedi would evaluate the conditions above them.
        # That follows imports, for which it swaps `sys.path` under our other threads.
        script._inference_state.flow_analysis_enabled = False
        yield script


@contextmanager
def inferring(repo: Path, source: SourceFile, related: Iterable[str]) -> Iterator[Any]:
    """A jedi script that follows imports into the repo, at least as far as the related files."""
    with _LOCK:
        _configure()
        jedi.settings.fast_parser = True  # Inference fails without the cache that this fills.
        environment = _environment()
        path = [*environment.get_sys_path(), *_import_roots(repo, [source.path, *related])]
        project = jedi.Project(repo, sys_path=path, smart_sys_path=False)
        try:
            yield jedi.Script(
                source.text, path=repo / source.path, project=project, environment=environment
            )
        except BaseException:
            # An answer may be left unread in the child's pipe.
            _environment.cache_clear()
            raise


def _import_roots(repo: Path, files: Iterable[str]) -> list[str]:
    """The folders that these files may be imported from: `src/`, or a service's own."""
    folders = (repo / folder for file in files for folder in Path(file).parents)
    roots = [folder for folder in dict.fromkeys(folders) if not (folder / "__init__.py").exists()]
    if (repo / "__init__.py").exists():
        roots += [repo, repo.parent]
    return [str(root) for root in roots]


@cache
def _environment() -> Any:
    # PYTHONPATH could name the repo, whose `sitecustomize` would then run in the child.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables["SETUPTOOLS_USE_DISTUTILS"] = "stdlib"  # Else looking for distutils imports code.
    return _StandardLibraryOnly(sys.executable, env_vars=variables)


@cache
def _configure() -> None:
    jedi.settings.auto_import_modules = []
    # This would walk the whole folder, ignored files included, for each untyped parameter.
    jedi.settings.dynamic_params_for_other_modules = False
    # The shared cache would keep copies of the user's source, in pickles that are not written
    # atomically, so that one debugger could read another's half-written file.
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    jedi.settings.cache_directory = str(until_exit.enter_context(scratch_folder()))
