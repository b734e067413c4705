"""Getting the runtime into a process: through its environment, or as source to run in it."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autodebugger.settings import STANDARD_OUTPUT, Settings
from autodebugger.settings.workspace import Workspace

RUNTIME = Path(__file__).resolve().parent.parent / "runtime"
VARIABLE = "AUTODEBUGGER_RUNTIME"
_BOOT = RUNTIME / "boot"
# Keeps setproctitle from writing a server's title over its environment, which we read.
_KEEP_ENVIRONMENT = ("SPT_NOENV", "autodebugger")


def runtime_environment(
    workspace: Workspace,
    settings: Settings,
    env: Mapping[str, str],
    engine: str = "auto",
    command: Sequence[str] = (),
) -> dict[str, str]:
    """`env`, plus what loads the runtime into any Python that is started with it.

    `command` is kept there too, for a server that renames itself.
    """
    own = own_environment(env)
    paths = [str(_BOOT), *filter(None, [own.get("PYTHONPATH")])]
    config = {**_runtime_settings(workspace, settings), "engine": engine}
    if command:
        config["command"] = list(command)
        own.setdefault(*_KEEP_ENVIRONMENT)
    return {**own, "PYTHONPATH": os.pathsep.join(paths), VARIABLE: json.dumps(config)}


def own_environment(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without what loads the runtime, whichever installation put it there."""
    own = dict(pair for pair in env.items() if pair[0] != VARIABLE and pair != _KEEP_ENVIRONMENT)
    paths = own.get("PYTHONPATH", "").split(os.pathsep)
    kept = [path for path in paths if Path(path).parts[-3:] != _BOOT.parts[-3:]]
    if not kept:
        del own["PYTHONPATH"]
    elif kept != paths:
        own["PYTHONPATH"] = os.pathsep.join(kept)
    return own


def bootstrap_source(workspace: Workspace, settings: Settings) -> str:
    """ASCII source that starts the runtime in a running process, and binds no name there."""
    start = str(RUNTIME / "start.py")
    names = {
        "__name__": "start",
        "__file__": start,
        "SETTINGS": _runtime_settings(workspace, settings),
    }
    loader = "__import__('importlib.machinery').machinery.SourceFileLoader"
    return f"exec({loader}('start', {start!a}).get_code('start'), {names!a})\n"


def _runtime_settings(workspace: Workspace, settings: Settings) -> dict[str, Any]:
    to_output = settings.snapshot_path == STANDARD_OUTPUT
    return {
        "repo": str(workspace.repo),
        "probes": str(workspace.probes),
        "snapshots": "-" if to_output else str(workspace.snapshots),
        "control": str(workspace.control),
        "redact_names": list(settings.redact_names),
        "redact_patterns": list(settings.redact_patterns),
    }
