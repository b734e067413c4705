"""An incident of the example service, made to happen in a scratch repo and investigated."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodebugger.incident.job import run_incident
from autodebugger.incident.scope import open_incident
from autodebugger.jobs import example
from autodebugger.jobs.front_end import Ending
from autodebugger.jobs.options import Options
from autodebugger.jobs.place import open_workspace
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.support.programs import end_tree, start


@dataclass(frozen=True)
class Staged:
    """What the service's team would give to `incident`."""

    text: str
    files: list[str]
    documents: list[str]
    settings: dict[str, Any]


def run_demo(name: str, options: Options) -> Ending:
    repo = example.new_repo_folder()
    options.front_end.tell("Deploying a service and sending it traffic, for about 10 s.\n")
    with staging(name, repo) as staged:
        settings = open_workspace(repo, options.consent)[0]
        settings = example.with_checkout_folders(settings.model_copy(update=staged.settings))
        opened = open_incident(repo, files=staged.files, documents=staged.documents)
        workspace = Workspace.of(repo, settings)
        return run_incident(staged.text, opened, None, settings, workspace, options, "demo")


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
