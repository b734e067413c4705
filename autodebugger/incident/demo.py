"""An incident of the example service, made to happen in a scratch repo."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodebugger.errors import UnreachableError
from autodebugger.jobs import example
from autodebugger.programs import end_tree, start


@dataclass(frozen=True)
class Staged:
    """What the service's team would give to `incident`."""

    text: str
    files: list[str]
    documents: list[str]
    settings: dict[str, Any]


@contextmanager
def staging(
    name: str, repo: Path, seed: int = 0, databases: Sequence[str] = ()
) -> Iterator[Staged]:
    """`repo` is an empty folder. What the service depends on stays up until the block ends."""
    script = example.example_folder() / example.INCIDENTS / "stage.py"
    argv = [sys.executable, "-B", str(script), name, str(repo), f"--seed={seed}"]
    argv += ["--databases", *databases] if databases else []
    with start(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stage:
        try:
            if not (told := stage.stdout and stage.stdout.readline()):
                raise UnreachableError(f"The scenario {name} could not be staged in {repo}.")
            yield Staged(**json.loads(told))
        finally:
            end_tree(stage)
