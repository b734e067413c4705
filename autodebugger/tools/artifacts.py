"""Whole results on disk, so that a tool can answer in a few lines and a handle."""

import json
import re
from typing import Any

from autodebugger.session.run import Run
from autodebugger.support.errors import InputError, refuse_newer

FORMAT = 1
FOLDER = "artifacts"

_HANDLE = re.compile(rf"{FOLDER}/e\d{{1,12}}-\w{{1,60}}\.json")


def read_artifact(run: Run, handle: str) -> Any:
    """The whole result that a handle stands for, as JSON data."""
    try:
        if _HANDLE.fullmatch(handle):
            artifact = json.loads((run.folder / handle).read_bytes())
            refuse_newer(artifact, FORMAT, f"The artifact {handle}")
            return artifact["result"]
    except (OSError, ValueError, KeyError):
        pass
    raise InputError(f"This run has no artifact {handle[:100]!r}.", "Call the tool again.")
