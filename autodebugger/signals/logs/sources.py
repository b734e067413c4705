"""The sources of logs that the settings name."""

from collections.abc import Callable, Sequence
from pathlib import Path

from autodebugger.codebase.files import inside_repo
from autodebugger.settings import Settings
from autodebugger.signals.logs.elasticsearch import Elasticsearch
from autodebugger.signals.logs.files import LogFile, Progress, is_log
from autodebugger.signals.logs.loki import Loki
from autodebugger.signals.logs.scan import LogSource, Scan
from autodebugger.signals.places import find_files, name_of
from autodebugger.signals.times import Clock

_SERVERS: dict[str, Callable[[Settings, int], LogSource]] = {
    "loki": Loki,
    "elasticsearch": Elasticsearch,
}
_TAIL_BYTES, _TAIL_LINES = 2**22, 2000


def open_logs(
    settings: Settings,
    repo: Path,
    say: Callable[[str], None],
    only: Sequence[str] = (),
    *,
    tail: bool = False,
) -> Scan:
    """`only` holds servers' names, configured files, or files in the repo.

    With `tail`, the end of each source is enough.
    """
    paths, absent = find_files(settings.log_files, repo, is_log, rotated=True)
    servers = [name for name in _SERVERS if getattr(settings, f"{name}_url")]
    if only:
        known = {spelling: path for path in paths for spelling in (str(path), name_of(path, repo))}
        places = [known.get(n) or inside_repo(repo, n) for n in only if n not in _SERVERS]
        paths, absent = find_files(places, repo, is_log, rotated=True)
        servers = [name for name in _SERVERS if name in only]
    progress = Progress(paths, say)
    most = min(settings.source_max_lines, _TAIL_LINES) if tail else settings.source_max_lines
    sources: list[LogSource] = [
        *(LogFile(name_of(path, repo), path, progress, _TAIL_BYTES * tail) for path in paths),
        *(_SERVERS[name](settings, most) for name in servers),
    ]
    return Scan(sources, lambda: Clock.of(settings), absent)
