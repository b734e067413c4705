"""A request's path without its values, for the names and messages that go into git."""

import re
from pathlib import Path

from autodebugger.codebase.committed import CommittedText

_WORDS = re.compile(r"v[0-9]|[A-Za-z][A-Za-z_.-]{0,40}")


def route_of(repo: Path, path: str) -> str:
    """The path with no query, and with `*` for each segment that the repo does not spell out."""
    committed = CommittedText(repo)
    return "/".join(
        segment if not segment or (_WORDS.fullmatch(segment) and segment in committed) else "*"
        for segment in re.split(r"[?#;]", path)[0].split("/")[:12]
    )
