"""Leaving a lesson for later runs."""

from autodebugger.investigation.memory.lessons import lesson_of
from autodebugger.investigation.memory.notes import SESSIONS, note_name
from autodebugger.investigation.memory.writer import keep_files
from autodebugger.journal.facts import RootCause, Verdict
from autodebugger.journal.facts.memory import Lesson
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import latest
from autodebugger.session.run import Run
from autodebugger.tools.causal import write_memory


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
