"""The folders that the debugger and the runtime share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from autodebugger.errors import UnreachableError
from autodebugger.settings import Settings

FOLDER = ".autodebugger"


@dataclass(frozen=True)
class Workspace:
    """Where one repo's probes, symbols, snapshots and results are."""

    repo: Path
    probes: Path
    symbols: Path
    snapshots: Path
    results: Path

    @classmethod
    def of(cls, repo: Path, settings: Settings | None = None) -> Self:
        """Name the folders of `repo`, without making them."""
        settings = settings or Settings()
        repo = repo.resolve()
        root = repo / FOLDER
        return cls(
            repo,
            probes=(settings.probes_path or root / "probes").resolve(),
            symbols=(settings.symbol_path or root / "symbols" / "symbols.json").resolve(),
            snapshots=(settings.snapshot_path or root / "snapshots").resolve(),
            results=(settings.result_path or root / "results").resolve(),
        )

    @property
    def root(self) -> Path:
        """`.autodebugger/` in the repo."""
        return self.repo / FOLDER

    @property
    def control(self) -> Path:
        """Where runtimes report their state and take orders other than probes."""
        return self.root / "runtime"

    @property
    def journal(self) -> Path:
        """The SQLite file that holds the events of every run on this repo."""
        return self.root / "journal.sqlite"

    def create(self) -> Self:
        """Make the folders, private to their owner and ignored by git."""
        try:
            folders = (self.probes, self.symbols.parent, self.snapshots, self.results)
            for folder in (self.root, self.control, *folders):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.root / ".gitignore").write_text("*\n", encoding="utf-8")
        except OSError as error:
            raise UnreachableError(
                f"Cannot make the workspace at {error.filename}: {error.strerror}.",
                "Run as a user who can write there, and check that the disk has room.",
            ) from error
        return self
