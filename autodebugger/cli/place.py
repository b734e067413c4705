"""Which repo a command works on."""

from pathlib import Path

from autodebugger.codebase.repo import find_repo
from autodebugger.settings import Settings, load_settings
from autodebugger.workspace import Workspace


def open_workspace(repo: Path | None) -> tuple[Settings, Workspace]:
    """Find the repo (the flag, else the setting, else the current one) and name its folders."""
    root = find_repo(repo or load_settings(None).repository_path or Path.cwd())
    settings = load_settings(root)
    return settings, Workspace.of(root, settings)
