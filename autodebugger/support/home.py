"""What is kept for a user rather than for a repo, where no repo can write it."""

import hashlib
import json
import os
from pathlib import Path


def state_path(kind: str, *key: object) -> Path:
    """The place for what is known about `key`. Its name gives nothing of the key away."""
    base = Path(os.environ.get("XDG_STATE_HOME") or "")
    if not base.is_absolute():
        base = Path(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.local/state"))
    digest = hashlib.sha256(json.dumps(key, default=str).encode()).hexdigest()
    return base / "autodebugger" / "v1" / kind / digest[:32]


def remember(path: Path, data: bytes = b"") -> bool:
    """Write a state file, and tell whether that worked: a home may be read-only."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError:
        return False
    return True
