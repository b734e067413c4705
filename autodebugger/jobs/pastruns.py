"""Finding past runs: those on the current repo, and those that were started from here."""

import logging
import os
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from autodebugger.jobs.place import find_project, named_repo
from autodebugger.journal.backends import open_store, unsent_folder
from autodebugger.journal.events import Event
from autodebugger.journal.facts import ProblemSet, RunFinished, RunStarted
from autodebugger.journal.findings import Findings
from autodebugger.journal.store import Away, JournalStore
from autodebugger.settings import journal_settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from autodebugger.support.home import remember, state_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PastRun:
    """A run's start and end, read without the events between them."""

    repo: Path
    outline: Findings

    @property
    def id(self) -> str:
        return self.outline.run_id

    @property
    def state(self) -> str:
        """Its outcome, or why it has none."""
        finished = self.outline.finished
        if finished is None:
            return "unfinished"
        if finished.interrupted:
            return "interrupted"
        return (
            "error" if finished.error and finished.outcome == "inconclusive" else finished.outcome
        )

    def events(self) -> list[Event]:
        with closing(store_of(self.repo)) as store:
            return store.events(self.id)


def store_of(repo: Path) -> JournalStore:
    return open_store(Workspace.of(repo), journal_settings(repo))


def note_repo(repo: Path) -> bool:
    """Let `runs` and `show` find `repo` from the current folder. Tell whether they now can."""
    here = find_project(Path.cwd())
    return here == repo or remember(_notes(here) / state_path("", repo).name, os.fsencode(repo))


def past_runs(repo: Path | None) -> list[PastRun]:
    """Newest first. With `repo`, only the runs on it."""
    runs: dict[str, PastRun] = {}
    away: dict[object, Away] = {}
    for root in [find_project(repo)] if repo else repos_in_reach():
        workspace, settings = Workspace.of(root), journal_settings(root)
        if settings.database_url in away and not os.path.isdir(unsent_folder(workspace)):
            continue  # Each attempt may take seconds.
        try:
            with closing(open_store(workspace, settings)) as store:
                ends = store.events_of_type(RunStarted.TYPE, ProblemSet.TYPE, RunFinished.TYPE)
        except Away as error:
            away[settings.database_url] = error
            continue
        for run_id, events in groupby(ends, key=lambda event: event.run_id):
            run = PastRun(root, Findings.of(list(events)))
            # Clones share a team's journal. A run belongs to the one that it was made in.
            if run_id not in runs or run.outline.started.repo == str(root):
                runs[run_id] = run
    for outage in away.values():
        if not runs:
            raise outage
        log.warning("%s Only the runs that wait to be sent are known.", outage.problem)
    return sorted(runs.values(), key=lambda run: run.outline.began, reverse=True)


def find_run(repo: Path | None, name: str) -> PastRun:
    """`name` is an id, a unique prefix of one, or `last`."""
    runs, name = past_runs(repo), name.strip().lower()
    if not runs:
        raise InputError(
            f"There are no runs in {repo or Path.cwd()}.",
            "Name the service's repo with --repo, or start one with `autodebugger demo`.",
        )
    found = runs[:1] if name == "last" else [run for run in runs if run.id.startswith(name)]
    found = [run for run in found if run.id == name] or found
    if not found:
        raise InputError(
            f"There is no run {name!r}; the last is {runs[0].id}.",
            "`autodebugger runs` lists them.",
        )
    if len(found) > 1:
        some = ", ".join(run.id for run in found[:3]) + (", …" if len(found) > 3 else "")
        raise InputError(f"{len(found)} runs begin with {name!r}: {some}.", "Give more of the id.")
    return found[0]


def repos_in_reach() -> list[Path]:
    named = named_repo(None)
    repos = [find_project(named)] if named else []
    repos.append(here := find_project(Path.cwd()))
    with suppress(OSError):
        repos += (Path(os.fsdecode(note.read_bytes())) for note in _notes(here).iterdir())
    return [repo for repo in dict.fromkeys(repos) if os.path.isdir(repo)]


def _notes(folder: Path) -> Path:
    return state_path("started_from", folder)
