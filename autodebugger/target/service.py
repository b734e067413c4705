"""A running service, as seen from outside."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Service:
    """The processes behind a port, and all that it takes to start their like again."""

    base_url: str
    port: int
    pid: int
    """The topmost Python process: a server's master or reloader."""
    workers: tuple[int, ...]
    """The processes that answer requests; just `pid` for a single process."""
    python: Path
    """The interpreter as it was started, inside its virtual environment."""
    argv: tuple[str, ...]
    """The command of `pid`, beginning with `python`."""
    cwd: Path
    repo: Path
    started: float
    env: Mapping[str, str] = field(repr=False)
    """The service's own environment, without what `autodebugger run` added."""
    forks: bool = False
    """Whether `pid` forks its workers, so that new ones inherit what it has loaded."""
