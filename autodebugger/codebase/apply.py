"""Writing a patch into the working tree: all of it or none."""

from pathlib import Path

from autodebugger.codebase.files import inside_repo
from autodebugger.codebase.patch import Patch
from autodebugger.support.errors import CommitError
from autodebugger.support.userfiles import write_whole


def apply_patch(repo: Path, patch: Patch) -> None:
    """Write `patch` into the files that it was made from. Applying it twice changes nothing."""
    files = [(repo / inside_repo(repo, change.path), change) for change in patch.changes]
    written: list[tuple[Path, bytes | None]] = []
    try:
        pending = [(file, change) for file, change in files if _read(file) != change.after]
        for file, change in pending:
            if _read(file) != change.before:
                raise CommitError(
                    f"Nothing was applied: {change.path} has changed since the patch was made.",
                    "Debug again, or apply the saved patch by hand.",
                )
        for file, change in pending:
            _write(file, change.after)
            written.append((file, change.before))
    except BaseException as error:
        for file, before in written:
            _write(file, before)
        if isinstance(error, OSError):
            raise CommitError(
                f"Nothing was applied: {error}.",
                "Check that you can write there, and that the disk has room.",
            ) from error
        raise


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _write(file: Path, data: bytes | None) -> None:
    if data is None:
        file.unlink()
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, data)
