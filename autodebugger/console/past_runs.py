"""Printing past runs."""

from pathlib import Path

from rich.table import Table
from rich.text import Text

from autodebugger.console.findings import show_findings, show_outcome
from autodebugger.console.output import print_json, terminal
from autodebugger.console.styles import OUTCOMES, Trimmed
from autodebugger.investigation.report import report
from autodebugger.investigation.result import stored_result
from autodebugger.investigation.transcript import transcript
from autodebugger.jobs.pastruns import PastRun, find_run, past_runs
from autodebugger.jobs.place import workspace_at
from autodebugger.journal.findings import Findings
from autodebugger.support.plaintext import one_line, plain


def list_runs(repo: Path | None, limit: int, *, as_json: bool) -> None:
    every = past_runs(repo)
    runs = every[: limit or None]
    if as_json:
        print_json({"format": 1, "total": len(every), "runs": [_summary(run) for run in runs]})
        return
    console = terminal()
    if not runs:
        console.print(
            "No runs yet. Start one with `autodebugger debug URL` or `autodebugger demo`."
        )
        return
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Run", no_wrap=True, min_width=len(runs[0].id))
    table.add_column("Outcome", no_wrap=True)
    table.add_column("Took", justify="right", no_wrap=True)
    table.add_column("Objective", overflow="fold")
    for run in runs:
        table.add_row(
            Text(one_line(run.id)),
            Text(run.state, OUTCOMES.get(run.state, "dim")),
            f"{run.outline.seconds:.0f} s" if run.outline.finished else "",
            Text(one_line(run.outline.title, 120)),
        )
    console.print(Trimmed(table))
    if older := len(every) - len(runs):
        console.print(f"And {older} older; --limit 0 lists them all.", style="dim")


def show_run(repo: Path | None, name: str, view: str) -> None:
    run = find_run(repo, name)
    events = run.events()
    if view in ("report", "transcript"):
        print(report(events) if view == "report" else transcript(events), end="")
        return
    _, workspace = workspace_at(run.repo)
    result = stored_result(events, workspace.create().results)
    if view == "json":
        print_json(result.model_dump(mode="json"))
        return
    console, found = terminal(), Findings.of(events)
    console.print(Text(one_line(found.title), "bold"))
    when = f"{found.began.astimezone():%Y-%m-%d %H:%M}"
    about = " · ".join(filter(None, (when, found.started.url, str(run.repo))))
    console.print(Text(one_line(about), "dim"), soft_wrap=True)
    show_findings(console, found)
    show_outcome(console, found, result)
    if result.error:
        console.print(Text(plain(found.ending), "red"), soft_wrap=True)


def _summary(run: PastRun) -> dict[str, object]:
    outline, finished = run.outline, run.outline.finished
    return {
        "run": run.id,
        "state": run.state,
        "outcome": finished.outcome if finished else None,
        "command": outline.started.command,
        "objective": outline.title,
        "model": outline.started.model,
        "repo": str(run.repo),
        "started": outline.began.isoformat(timespec="seconds"),
        "seconds": round(outline.seconds, 1) if finished else None,
    }
