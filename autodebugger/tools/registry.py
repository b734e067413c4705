"""The one list of what the debugger can do. Schemas and reference docs come from it."""

import difflib
import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

from autodebugger.errors import InputError
from autodebugger.tools.run import Run

Function = TypeVar("Function", bound=Callable[..., BaseModel])


@dataclass(frozen=True)
class Tool:
    """A typed function whose first parameter is the run. Its docstring is what a model reads."""

    function: Callable[..., BaseModel]
    plugin: str
    default: bool
    """Whether it is in the small set that MCP clients get unless they ask for all."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        with warnings.catch_warnings():
            # An argument may be called `json`, as a deprecated method of pydantic's is.
            warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
            return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


Guard = Callable[[Run, Tool, Mapping[str, Any]], AbstractContextManager[None]]

_TOOLS: dict[str, Tool] = {}
_GUARDS: list[Guard] = []

# The protocol is built on the tools, so its own tools and guards come in as plugins, by name.
_PROTOCOL = "autodebugger.investigation.protocol"


def tool(plugin: str, *, default: bool = True) -> Callable[[Function], Function]:
    """Register a function as a tool of `plugin`."""

    def register(function: Function) -> Function:
        _TOOLS[function.__name__] = Tool(function, plugin, default)
        return function

    return register


def guard(function: Guard) -> Guard:
    """Register a context manager that goes around every call, whoever makes it."""
    _GUARDS.append(function)
    return function


@contextmanager
def guarded(run: Run, tool: Tool, arguments: Mapping[str, Any]) -> Iterator[None]:
    for name in ("failures", "gates"):
        importlib.import_module(f"{_PROTOCOL}.{name}")
    with ExitStack() as guards:
        for each in _GUARDS:
            guards.enter_context(each(run, tool, arguments))
        yield


@cache
def all_tools() -> dict[str, Tool]:
    """Every tool of every module in this package, and those of the protocol, by name."""
    package = importlib.import_module("autodebugger.tools")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    for name in ("tools", "patching"):
        importlib.import_module(f"{_PROTOCOL}.{name}")
    return _TOOLS


def find_tool(name: str) -> Tool:
    if found := _TOOLS.get(name) or all_tools().get(name):
        return found
    near = difflib.get_close_matches(name, _TOOLS, cutoff=0.4) or sorted(_TOOLS)
    raise InputError(f"There is no tool {name!r}.", f"Try: {', '.join(near)}.")
