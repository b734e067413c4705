"""Which journal a repo has: its own SQLite file, or the team's PostgreSQL."""

import os
from contextlib import suppress
from pathlib import Path

from autodebugger.errors import InputError, UnreachableError
from autodebugger.journal.store import MemoryStore, Store
from autodebugger.repos import git_output
from autodebugger.settings import Settings
from autodebugger.workspace import Workspace


def open_store(workspace: Workspace, settings: Settings, *, create: bool = False) -> Store:
    """The journal of a repo. Without `create`, a repo that has none gets an empty one in memory."""
    if create:
        workspace.create()
    if settings.database_url:
        return _team_store(workspace, settings.database_url.get_secret_value())
    if create or os.path.isfile(workspace.journal):
        from autodebugger.journal.sqlite import SqliteStore  # SQLAlchemy is slow to import.

        return SqliteStore(workspace.journal)
    return MemoryStore()


def unsent_folder(workspace: Workspace) -> Path:
    """Where runs wait while the team's database is away."""
    return workspace.root / "unsent"


def _team_store(workspace: Workspace, url: str) -> Store:
    from autodebugger.journal.spool import Spool
    from autodebugger.journal.team import TeamStore

    try:
        from autodebugger.journal.postgres import PostgresStore
    except ImportError as error:
        raise InputError(
            "AD_DATABASE_URL needs the PostgreSQL driver, which is not installed.",
            "Install autodebugger with its `postgres` extra, or unset the variable.",
        ) from error
    if os.path.islink(folder := unsent_folder(workspace)):
        raise InputError(f"{folder} is a symbolic link.", "Remove it.")
    return TeamStore(PostgresStore(url, _project(workspace.repo)), Spool(folder))


def _project(repo: Path) -> str:
    """The first commit, which every full clone shares; the path of a repo that has none."""
    with suppress(UnreachableError):
        first = git_output(repo, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
        return first.strip()
    return ascii(str(repo))
