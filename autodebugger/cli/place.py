"""Which repo a command works on."""

from pathlib import Path

from autodebugger.cli.asking import at_terminal, confirm
from autodebugger.codebase.repo import find_repo
from autodebugger.errors import UnreachableError
from autodebugger.settings import Settings, configured_repo, load_settings
from autodebugger.workspace import Workspace


def named_repo(repo: Path | None, *, ask: bool = True) -> Path | None:
    """The folder that the flag names, else the one that the settings name."""
    return repo or configured_repo(confirm if ask and at_terminal() else None)


def open_workspace(repo: Path | None, *, ask: bool = True) -> tuple[Settings, Workspace]:
    """Find the repo (the flag, else the setting, else the current one) and name its folders."""
    return workspace_at(find_repo(named_repo(repo, ask=ask) or Path.cwd()), ask=ask)


def find_project(folder: Path) -> Path:
    """The repo that holds `folder`, else `folder` itself: an incident needs no repo."""
    try:
        return find_repo(folder)
    except UnreachableError:
        return folder.resolve()


def workspace_at(root: Path, *, ask: bool = True) -> tuple[Settings, Workspace]:
    settings = load_settings(root, confirm if ask and at_terminal() else None)
    return settings, Workspace.of(root, settings)
