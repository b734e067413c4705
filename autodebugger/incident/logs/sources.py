"""The sources of logs that the settings name."""

from collections.abc import Callable, Sequence
from pathlib import Path

from autodebugger.codebase.files import inside_repo
from autodebugger.incident.kinds import is_log
from autodebugger.incident.logs.budget import allowed_bytes
from autodebugger.incident.logs.elasticsearch import Elasticsearch
from autodebugger.incident.logs.files import LogFile, ReadProgress
from autodebugger.incident.logs.loki import Loki
from autodebugger.incident.logs.parts import choose_parts, last_part
from autodebugger.incident.logs.scan import LogPass, LogSource
from autodebugger.incident.places import find_files, name_of
from autodebugger.incident.times import Clock, Window
from autodebugger.settings import Settings

_SERVERS: dict[str, Callable[[Settings, int], LogSource]] = {
    "loki": Loki,
    "elasticsearch": Elasticsearch,
}
_TAIL_BYTES, _TAIL_LINES = 2**22, 2000


def open_logs(
    settings: Settings,
    repo: Path,
    window: Window,
    say: Callable[[str], None],
    only: Sequence[str] = (),
    *,
    tail: bool = False,
) -> LogPass:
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
    if tail:
        parts = {path: last_part(path, _TAIL_BYTES) for path in paths}
    else:
        parts = choose_parts(paths, window, Clock.of(settings), allowed_bytes(paths))
    progress = ReadProgress(parts, say)
    most = min(settings.source_max_lines, _TAIL_LINES) if tail else settings.source_max_lines
    sources: list[LogSource] = [
        *(LogFile(name_of(path, repo), path, part, progress) for path, part in parts.items()),
        *(_SERVERS[name](settings, most) for name in servers),
    ]
    return LogPass(sources, lambda: Clock.of(settings), absent)
