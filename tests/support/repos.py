"""Real git repos, and runs on them."""

import subprocess
import textwrap

from autodebugger.journal.log import Journal
from autodebugger.journal.store import MemoryStore
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run, new_run_id
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.redaction import Redactor


def git(repo, *args):
    done = subprocess.run(["git", "-C", repo, *args], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def write_files(folder, files):
    """Write text (dedented) or bytes (as they are) under `folder`."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
    return folder


def make_repo(folder, files):
    """Make a repo with one commit that holds `files`."""
    write_files(folder, {".gitignore": "__pycache__/\n", **files})
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.com")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")
    return folder


def make_session(repo, settings=None, url=None, scenario=None, **fields):
    """A session on `repo` whose journal is in memory. Use it in a `with`."""
    settings = settings or Settings()
    redactor = Redactor()
    journal = Journal(MemoryStore(), new_run_id(), redactor)
    run = Run(settings, Workspace.of(repo, settings).create(), journal, redactor, **fields)
    return DebugSession(run, url, scenario)
