"""How the failures of a command have changed."""

import hashlib
import json
from typing import Any

from autodebugger.journal.rules import Ports, rule


def fingerprint(failing: Any) -> str:
    """A hash of the failing names and their error types. Order and messages play no part."""
    return hashlib.sha256(json.dumps(sorted(_keys(failing))).encode()).hexdigest()[:12]


@rule
def next_cycle(ports: Ports) -> dict[str, str]:
    """From the failures `before` an attempt and those `after` it."""
    before, after = _keys(ports["before"]), _keys(ports["after"])
    change = "same" if after == before else "subset" if after < before else "different"
    return {"fingerprint": fingerprint(ports["after"]), "change": change if after else "empty"}


def _keys(failing: Any) -> set[tuple[str, str]]:
    return {(failure["name"], failure["error"]) for failure in failing}
