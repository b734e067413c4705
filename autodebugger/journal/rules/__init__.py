"""Rules: the pure functions by which code decides, kept so that a decision can be made again.

Every module here is imported at the first look-up.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

Ports = Mapping[str, Any]
"""The JSON value of each input. An input that is being left out is absent."""
Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

_RULES: dict[str, Rule] = {}


def rule(function: R) -> R:
    """Register `function(ports, **given)` under its name, which journals keep.

    It returns the decision's output, or a dict of the output's fields that it decides.
    """
    known = _RULES.get(function.__name__, function)
    if not function.__module__.startswith(__name__):
        _load()  # First, so that another program's rule takes the place of a namesake of ours.
    elif known.__module__ != function.__module__:
        raise ValueError(f"{known.__module__} has a rule {function.__name__!r} already.")
    _RULES[function.__name__] = function
    return function


def find_rule(name: str) -> Rule | None:
    _load()
    return _RULES.get(name)


@cache
def _load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
