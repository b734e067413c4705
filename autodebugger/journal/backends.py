"""Which journal a repo has: its own SQLite file, or the team's PostgreSQL."""

import os
from contextlib import suppress
from pathlib import Path

from autodebugger.journal.store import JournalStore, MemoryStore
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.git import git_output
from autodebugger.support.standins import StandIns


def open_store(workspace: Workspace, settings: Settings, *, create: bool = False) -> JournalStore:
    """The journal of a repo. `create` is for a run to work in.

    Without it, a repo that has none gets an empty one in memory, and a team's events are read as
    they are stored and hashed, with stand-ins.
    """
    if create:
        workspace.create()
    if settings.database_url:
        return _team_store(workspace, settings.database_url.get_secret_value(), create)
    if create or os.path.isfile(workspace.journal):
        from autodebugger.journal.sqlite import SqliteStore  # SQLAlchemy is slow to import.

        return SqliteStore(workspace.journal)
    return MemoryStore()


def unsent_folder(workspace: Workspace) -> Path:
    """Where runs wait while the team's database is away."""
    return workspace.root / "unsent"


def team_stand_ins(workspace: Workspace) -> StandIns:
    """The stand-ins in a team's journal, whose real values stay in this workspace."""
    return StandIns(workspace.stand_ins)


def _team_store(workspace: Workspace, url: str, reveals: bool) -> JournalStore:
    from autodebugger.journal.postgres import PostgresStore
    from autodebugger.journal.spool import Spool
    from autodebugger.journal.team import TeamStore

    if os.path.islink(folder := unsent_folder(workspace)):
        raise InputError(f"{folder} is a symbolic link.", "Remove it.")
    database = PostgresStore(url, _project(workspace.repo))
    return TeamStore(database, Spool(folder), team_stand_ins(workspace), reveals=reveals)


def _project(repo: Path) -> str:
    """The first commit, which every full clone shares; the path of a repo that has none."""
    with suppress(UnreachableError):
        first = git_output(repo, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
        return first.strip()
    return ascii(str(repo))
