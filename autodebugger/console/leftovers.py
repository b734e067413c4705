"""Printing what `reset` finds and deletes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal
from rich.table import Table

from autodebugger.console.output import print_json, terminal
from autodebugger.console.questions import consent
from autodebugger.console.styles import Trimmed
from autodebugger.investigation.memory.leftovers import Group, Inventory, take_inventory
from autodebugger.jobs.place import find_project, named_repo, workspace_at
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted, one_line

GROUPS: dict[Group, tuple[str, str]] = {
    "planning": ("Plans, findings, progress and next actions", "--planning"),
    "artifacts": ("Reports, transcripts, patches, snapshots, symbols", "--artifacts"),
    "learning": ("sessions.md and the notes", "--all"),
    "history": ("The journal, typed commands and probes", "--all"),
}


def reset_workspace(
    repo: Path | None, groups: Sequence[Group], *, as_json: bool, dry_run: bool, yes: bool
) -> None:
    ask = None if yes else consent()
    folder = named_repo(repo, ask) or Path.cwd()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Name the service's repo with --repo.")
    settings, workspace = workspace_at(find_project(folder), ask)
    found = take_inventory(workspace, settings)
    sizes = {group: _size(paths) for group, paths in found.files.items()}
    chosen = [path for group in groups for path in found.files[group]]
    if not dry_run:
        found.check(groups)
        if chosen and "history" in groups and ask:
            question = f"Delete every run on {workspace.repo}, and all that was learnt from them?"
            if not ask(question):
                raise InputError("Nothing was deleted.")
        found.delete(groups)

    if as_json:
        there = {g: {"files": len(found.files[g]), "bytes": sizes[g]} for g in GROUPS}
        paths = [str(path) for path in chosen]
        deleted = {"deleted": [] if dry_run else paths, "would_delete": paths if dry_run else []}
        print_json({"format": 1, "repo": str(workspace.repo), "found": there, **deleted})
        return
    console = terminal()
    if not any(found.files.values()):
        console.print(one_line(f"There is nothing of ours in {workspace.repo}."), soft_wrap=True)
    elif not groups:
        console.print(Trimmed(_table(found, sizes)))
        console.print("Nothing was deleted. With a flag, --dry-run lists the files.", style="dim")
    else:
        for path in chosen if dry_run else ():
            shown = path.relative_to(workspace.repo) if workspace.repo in path.parents else path
            console.print(one_line(str(shown)), soft_wrap=True)
        size = decimal(sum(sizes[group] for group in groups))
        verb = "Would delete" if dry_run else "Deleted"
        console.print(f"{verb} {counted(len(chosen), 'file')}, {size}.")
    if found.in_use:
        console.print("The journal is in use. Runs that are at work are left out.", style="dim")
    if settings.database_url and "history" in groups:
        console.print("The journal in PostgreSQL stays, and runs still recall from it.")


def _table(found: Inventory, sizes: dict[Group, int]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("What")
    table.add_column("Files", justify="right")
    table.add_column("Size", justify="right", no_wrap=True)
    table.add_column("Deleted by", no_wrap=True)
    for group, (words, flag) in GROUPS.items():
        table.add_row(words, f"{len(found.files[group]):,}", decimal(sizes[group]), flag)
    return table


def _size(paths: Sequence[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(OSError):  # A service or a run may remove its files at any time.
            total += path.stat().st_size
    return total
