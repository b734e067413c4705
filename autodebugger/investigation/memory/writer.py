"""The one writer of memory files. It follows the journal, and nothing reads the files back."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from autodebugger.investigation.memory.lessons import lesson_of, standing
from autodebugger.investigation.memory.notes import SESSIONS, note_name, shared_files
from autodebugger.investigation.memory.plan_files import run_files
from autodebugger.journal.events import Event
from autodebugger.journal.facts import RootCause, RunFinished, ToolResult, Verdict
from autodebugger.journal.facts.memory import Lesson
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import latest
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError
from autodebugger.support.storage import save_view
from autodebugger.support.userfiles import decode
from autodebugger.tools.causal import write_memory

MARK = "<!-- autodebugger, format 1. Kept from the journal: edits are lost. -->\n"
LOCK = ".lock"
_LOCK_SECONDS = 30
_WORTH_WRITING = {ToolResult.TYPE, Verdict.TYPE, RunFinished.TYPE, "hypothesis", "root_cause"}

log = logging.getLogger(__name__)


def keep_files(run: Run) -> None:
    """From now on, keep the run's planning files and the shared ones up to date."""
    if not any(isinstance(listener, _Writer) for listener in run.journal.listeners):
        run.journal.listeners.append(_Writer(run))


def is_ours(path: Path) -> bool:
    """Taking the first line out of a file makes it the user's own."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return decode(file.read(4 * len(MARK) + 4)).lstrip().startswith(MARK.strip())


class _Writer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._written: dict[Path, str] = {}
        self._has_warned = False

    def __call__(self, event: Event) -> None:
        run = self._run
        try:
            if event.event_type in _WORTH_WRITING:
                self._write(run.folder, run_files(run.journal.events))
            elif event.event_type == Lesson.TYPE:
                self._share(run.workspace.memory)
        except (OSError, AutoDebuggerError) as error:
            # The journal has it all, so the investigation need not stop for a view of it.
            if not self._has_warned:
                log.warning("Cannot keep the memory files: %s", error)
            self._has_warned = True

    def _share(self, folder: Path) -> None:
        """Under a lock, so that the last of two runs that end together writes both."""
        from filelock import FileLock  # The commands that only show runs load this module too.

        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / LOCK, timeout=_LOCK_SECONDS):
            lessons = standing(self._run.journal.across(Lesson.TYPE))
            self._write(folder, shared_files(lessons))

    def _write(self, folder: Path, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            path = folder / name
            if self._written.get(path) == text or (os.path.lexists(path) and not is_ours(path)):
                continue
            path.parent.mkdir(mode=0o700, exist_ok=True)
            save_view(path, f"{MARK}\n{text}\n", self._run.redactor)
            self._written[path] = text


def learn(run: Run) -> None:
    """Journal what the run teaches, unless that is journalled already."""
    events = run.journal.events
    started = start_of(events)
    if not (started.problem or started.objective or latest(events, RootCause)):
        return  # Somebody only used the tools.
    keep_files(run)
    if not run.settings.memory or (lesson := lesson_of(events)) == latest(events, Lesson):
        return
    grounds = {e.event_type: e.id for e in events if e.event_type in (RootCause.TYPE, Verdict.TYPE)}
    learnt = run.record(lesson, [events[0].id, *grounds.values()])
    for name in filter(None, (SESSIONS, note_name(lesson))):
        write_memory(run, name, {"outcome": lesson.outcome, "cause": lesson.cause}, [learnt.id])
