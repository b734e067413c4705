"""Printing snapshots: the latest, or each as it comes; from the workspace, or from a log."""

import gzip
import io
import json
import sys
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from autodebugger.console.output import print_json, print_text, terminal
from autodebugger.console.questions import consent
from autodebugger.console.values import render_snapshot
from autodebugger.jobs.place import open_workspace
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError, UnreachableError
from autodebugger.support.redaction import Redactor
from autodebugger.support.userfiles import encoding_of
from autodebugger.target.probe_files import probe_files, unknown_probe
from autodebugger.target.snapshot_reader import (
    MAX_BYTES,
    Snapshot,
    SnapshotReader,
    snapshots_in_log,
    why_none,
)


def show_snapshots(
    repo: Path | None,
    probe_ids: list[str],
    log: Path | None,
    last: int,
    *,
    follow: bool,
    as_json: bool,
) -> None:
    try:
        settings, workspace = open_workspace(repo, consent())
    except UnreachableError:
        if log is None:
            raise
        settings, workspace = Settings(), Workspace.of(repo or Path.cwd())
    redactor = Redactor(settings.redact_names, settings.redact_patterns)

    def show(snapshots: Iterable[Snapshot]) -> None:
        console = terminal()
        for snapshot in snapshots:
            if as_json:
                print(json.dumps(snapshot.data), flush=True)
            else:
                console.print(render_snapshot(snapshot.data, workspace.repo, redactor))
                console.print()

    found: Iterable[Snapshot]
    if log is not None:
        logged = snapshots_in_log(_log_lines(log, follow))
        found = (each for each in logged if not probe_ids or each.probe_id in probe_ids)
    elif follow:
        found = _arriving(workspace, probe_ids, last)
    else:
        found = SnapshotReader(workspace, probe_ids).new()
    if follow:
        show(found)
        return
    latest: deque[Snapshot] = deque(maxlen=min(last, sys.maxsize))
    total = 0
    for snapshot in found:
        latest.append(snapshot)
        total += 1
    earlier = total - len(latest)
    if earlier:
        note = f"{earlier} earlier ones are not shown. Use --last {total} for all."
    elif not total:
        note = f"There is no snapshot in {log}." if log else _why_none(workspace, probe_ids)
    else:
        note = ""
    if as_json:
        print_json({"format": 1, "snapshots": [each.data for each in latest], "earlier": earlier})
    else:
        show(latest)
    if note:
        print_text(note, stderr=True)


def _why_none(workspace: Workspace, probe_ids: list[str]) -> str:
    known = probe_files(workspace)
    if unknown := set(probe_ids) - known.keys():
        raise unknown_probe(min(unknown), known)
    reasons = [f"  {p}: {why}" for p, why in why_none(workspace, probe_ids or known).items()]
    return "\n".join(["No snapshot yet.", *(reasons or ["Set a probe: autodebugger probe add"])])


def _arriving(workspace: Workspace, probe_ids: list[str], last: int) -> Iterator[Snapshot]:
    with SnapshotReader(workspace, probe_ids) as reader:
        yield from deque(reader.new(), maxlen=min(last, sys.maxsize))
        print_text("Waiting for snapshots. Ctrl-C stops.", stderr=True)
        while True:
            reader.pause()
            yield from reader.new()


def _log_lines(path: Path, follow: bool) -> Iterator[str]:
    """A log may be far larger than memory, so it is never read whole."""
    try:
        piped = str(path) == "-"
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as raw:
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            encoding = encoding_of(data.peek(4096))
            text = io.TextIOWrapper(data, encoding, errors="replace")
            line = ""
            while (more := text.readline(MAX_BYTES)) or (follow and raw.seekable()):
                line += more
                if line.endswith("\n") or len(line) >= MAX_BYTES:
                    yield line
                    line = ""
                elif not more:
                    time.sleep(0.1)
            yield line
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the log {path}: {reason}.") from error
