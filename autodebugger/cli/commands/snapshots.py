"""`snapshots`: show what probes have captured."""

import json
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autodebugger.cli.options import Format, FormatOption, RepoOption
from autodebugger.errors import InputError, UnreachableError

if TYPE_CHECKING:
    from autodebugger.redaction import Redactor
    from autodebugger.service.snapshots import Snapshot
    from autodebugger.workspace import Workspace


def register(app: typer.Typer) -> None:
    app.command()(snapshots)


def snapshots(
    probe: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this probe's. Repeatable.")
    ] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Go on until Ctrl-C. With json: a snapshot a line."),
    ] = False,
    last: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many of those already taken to show.")
    ] = 10,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="LOG", help="Read a service's log; - is standard input."),
    ] = None,
    repo: RepoOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show the latest snapshots, each as a tree beside its source."""
    from autodebugger.cli.output import print_json
    from autodebugger.cli.place import open_workspace
    from autodebugger.redaction import Redactor
    from autodebugger.service.snapshots import SnapshotReader, snapshots_in_log
    from autodebugger.settings import Settings
    from autodebugger.workspace import Workspace

    try:
        settings, workspace = open_workspace(repo)
    except UnreachableError:
        if file is None:
            raise
        settings, workspace = Settings(), Workspace.of(repo or Path.cwd())
    redactor = Redactor(settings.redact_names, settings.redact_patterns)
    probe_ids = probe or []
    found: Iterable[Snapshot]
    if file is not None:
        logged = snapshots_in_log(_log_lines(file, follow))
        found = (s for s in logged if not probe_ids or s.probe_id in probe_ids)
    elif follow:
        found = _arriving(workspace, probe_ids, last)
    else:
        found = SnapshotReader(workspace, probe_ids).new()
    if follow:
        _show(found, workspace.repo, redactor, output)
        return
    latest: deque[Snapshot] = deque(maxlen=last)
    total = 0
    for snapshot in found:
        latest.append(snapshot)
        total += 1
    if output is Format.JSON:
        shown = [snapshot.data for snapshot in latest]
        print_json({"format": 1, "snapshots": shown, "earlier": total - len(latest)})
    else:
        _show(latest, workspace.repo, redactor, output)
    if total > len(latest):
        _note(f"{total - len(latest)} earlier ones are not shown. Use --last {total} for all.")
    elif not total:
        _note(f"There is no snapshot in {file}." if file else _why_none(workspace, probe_ids))


def _show(found: Iterable["Snapshot"], repo: Path, redactor: "Redactor", output: Format) -> None:
    from autodebugger.cli.output import terminal
    from autodebugger.cli.values import render_snapshot

    console = terminal()
    for snapshot in found:
        if output is Format.JSON:
            print(json.dumps(snapshot.data), flush=True)
        else:
            console.print(render_snapshot(snapshot.data, repo, redactor))
            console.print()


def _note(text: str) -> None:
    from autodebugger.cli.output import plain

    typer.echo(plain(text), err=True)


def _why_none(workspace: "Workspace", probe_ids: list[str]) -> str:
    from autodebugger.service.probes import probe_files, unknown_probe
    from autodebugger.service.snapshots import why_none

    known = probe_files(workspace)
    if unknown := set(probe_ids) - known.keys():
        raise unknown_probe(min(unknown), known)
    reasons = [f"  {p}: {why}" for p, why in why_none(workspace, probe_ids or known).items()]
    return "\n".join(["No snapshot yet.", *(reasons or ["Set a probe: autodebugger probe add"])])


def _arriving(workspace: "Workspace", probe_ids: list[str], last: int) -> Iterator["Snapshot"]:
    from autodebugger.service.snapshots import SnapshotReader

    with SnapshotReader(workspace, probe_ids) as reader:
        yield from deque(reader.new(), maxlen=last)
        _note("Waiting for snapshots. Ctrl-C stops.")
        while True:
            reader.pause()
            yield from reader.new()


def _log_lines(path: Path, follow: bool) -> Iterator[str]:
    """A log may be far larger than memory, so it is never read whole."""
    import gzip
    import io

    from autodebugger.service.snapshots import MAX_BYTES

    try:
        piped = str(path) == "-"
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as raw:
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            wide = data.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
            text = io.TextIOWrapper(data, "utf-16" if wide else "utf-8-sig", errors="replace")
            line = ""
            while (more := text.readline(MAX_BYTES)) or (follow and raw.seekable()):
                line += more
                if line.endswith("\n") or len(line) >= MAX_BYTES:
                    yield line
                    line = ""
                elif not more:
                    time.sleep(0.1)
            yield line
    except (OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the log {path}: {reason}.") from error
