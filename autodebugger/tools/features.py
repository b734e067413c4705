"""The side features. The core imports none: it loads a part of one by name, when a run needs it.

A feature provides, in the module of that name:

- `views`: `VIEWS`, its sections of the report and its fields of the result;
- `job`: `JOB` if it is a kind of run, or `DRIVER` if it is a way to lead any run;
- `tools`, for incidents only: a package of tools, and `unconfigured(settings)`;
- `demo`, likewise: `run_demo`.

The facts that a feature journals are in `journal/`, with the rest of the stored format.
"""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Literal

from autodebugger.journal.agent_names import PANEL
from autodebugger.journal.events import Event
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.facts.panel import PanelStarted
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import latest

Feature = Literal["fix_tests", "incident", "panel"]


def load(feature: Feature, part: Literal["views", "job", "tools", "demo"]) -> ModuleType:
    return import_module(f"autodebugger.{feature}.{part}")


def features_of(events: Sequence[Event]) -> list[Feature]:
    """Those that have had a part in a run."""
    started = start_of(events)
    signs: dict[Feature, object] = {
        "fix_tests": started.command == "fix-tests",
        "incident": latest(events, IncidentOpened),
        "panel": started.leader == PANEL or latest(events, PanelStarted),
    }
    return [feature for feature, sign in signs.items() if sign]
