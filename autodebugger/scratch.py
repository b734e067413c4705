"""Private temporary folders. Those of a debugger that was killed go when the next one is made."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autodebugger.locks import lock

PREFIX = "autodebugger-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder, by its real path, that ends with the block. Raises `OSError` on a full disk."""
    sweep()
    while True:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        with lock(folder) as grip:
            # Until it is locked, another debugger may take it for abandoned.
            if grip != "busy" and folder.exists():
                try:
                    yield folder
                finally:
                    _remove(folder)
                return


def sweep() -> None:
    """Remove this user's scratch folders that no process holds."""
    with suppress(OSError):
        for folder in list(Path(tempfile.gettempdir()).glob(f"{PREFIX}*")):
            with lock(folder) as grip, suppress(OSError):
                if grip == "held" and folder.lstat().st_uid == os.geteuid():
                    _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # A copy keeps its read-only folders.
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                with suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
