"""Which repo a command works on. `consent` asks about a setting that came with a repo."""

from pathlib import Path

from autodebugger.settings import Consent, Settings, configured_repo, load_settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import UnreachableError
from autodebugger.support.git import find_repo


def named_repo(repo: Path | None, consent: Consent | None = None) -> Path | None:
    """The folder that the flag names, else the one that the settings name."""
    return repo or configured_repo(consent)


def open_workspace(repo: Path | None, consent: Consent | None = None) -> tuple[Settings, Workspace]:
    """Find the repo (the flag, else the setting, else the current one) and name its folders."""
    return workspace_at(find_repo(named_repo(repo, consent) or Path.cwd()), consent)


def find_project(folder: Path) -> Path:
    """The repo that holds `folder`, else `folder` itself: an incident needs no repo."""
    try:
        return find_repo(folder)
    except UnreachableError:
        return folder.resolve()


def workspace_at(root: Path, consent: Consent | None = None) -> tuple[Settings, Workspace]:
    settings = load_settings(root, consent)
    return settings, Workspace.of(root, settings)
