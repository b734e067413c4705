"""From the paths, folders and globs that a user names to the files that they mean."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from autodebugger.codebase.files import is_secrets_file
from autodebugger.tools.gathered import SourceReport

MAX_FILES = 2000


def find_files(
    places: Iterable[str | Path],
    repo: Path,
    fits: Callable[[Path], bool],
    *,
    rotated: bool = False,
) -> tuple[list[Path], list[SourceReport]]:
    """The files, each once, and a report on each place that has none.

    A folder gives the files below it that `fits` takes. With `rotated`, a file brings its older
    parts, such as `app.log.1` and `app.log-20260301.gz`.
    """
    files: dict[str, Path] = {}
    reports = []
    for given in places:
        place = repo / os.path.expanduser(given)
        found = list(islice(_allowed(_files_at(place, fits, rotated), place, repo), MAX_FILES + 1))
        name = name_of(place, repo)
        if not found:
            why = "It holds no file to read." if os.path.exists(place) else "There is no such file."
            reports.append(SourceReport.failed(name, why))
        elif len(found) > MAX_FILES:
            why = f"Only its first {MAX_FILES:,} files were read."
            reports.append(SourceReport.of(name, [why]))
        for path in found[:MAX_FILES]:
            files.setdefault(os.path.realpath(path), path)
    return list(files.values()), reports


def name_of(path: Path, repo: Path) -> str:
    name = str(path.relative_to(repo) if path.is_relative_to(repo) else path)
    return name.encode(errors="replace").decode()


def _files_at(place: Path, fits: Callable[[Path], bool], rotated: bool) -> Iterator[Path]:
    if os.path.isdir(place):
        for folder, folders, names in os.walk(place):
            folders[:] = sorted(f for f in folders if f[0] != "." and f != "node_modules")
            yield from filter(fits, (Path(folder, n) for n in sorted(names) if n[0] != "."))
    elif os.path.exists(place):
        yield from _older_parts(place) if rotated else ()
        yield place
    else:
        yield from map(Path, sorted(glob.glob(str(place), recursive=True)))


def _older_parts(path: Path) -> list[Path]:
    """Oldest first: by date, or from the highest number down."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    date = r"\d{4}-?\d\d-?\d\d[\dT_.-]*"
    part = re.compile(
        rf"(?:{name}[._-](?:(\d{{1,4}})|{date})|{stem}(?:\.(\d{{1,4}})|[._-]{date}){suffix})"
        r"(?:\.(?:gz|bz2|xz|zst|zip))?"
    )
    try:
        matches = filter(None, map(part.fullmatch, os.listdir(path.parent)))
    except OSError:
        return []
    ordered = sorted(matches, key=lambda match: (-int(match[1] or match[2] or 0), match[0]))
    return [path.with_name(match[0]) for match in ordered]


def _allowed(paths: Iterable[Path], place: Path, repo: Path) -> Iterator[Path]:
    """A place in the repo needs no consent, so a link there must not lead out of it."""
    confined = Path(os.path.realpath(place)).is_relative_to(repo)
    for path in paths:
        real = Path(os.path.realpath(path))
        inside = real.is_relative_to(repo) and ".git" not in real.relative_to(repo).parts
        if os.path.isfile(real) and not is_secrets_file(real.name) and (inside or not confined):
            yield path
