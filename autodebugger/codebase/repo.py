"""Finding the git repo that a folder is in."""

from pathlib import Path

from autodebugger.errors import InputError, UnreachableError


def find_repo(folder: Path) -> Path:
    """Return the top of the working tree that holds `folder`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Name the service's repo with --repo.")
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    raise UnreachableError(
        f"{folder} is not in a git repo.",
        "Name the service's repo with --repo, or run `git init` there and commit the code.",
    )
