"""`sessions.md` and the notes, as views of every run's lesson."""

import re
from collections.abc import Sequence

from autodebugger.investigation.markdown import block, bullets, code, prose, table
from autodebugger.investigation.memory.trees import Branch, patterns, tree
from autodebugger.journal.events import Event
from autodebugger.journal.facts.memory import Lesson, Signs
from autodebugger.support.plaintext import counted

SESSIONS = "sessions.md"
NOTES = "notes"
_SESSIONS_SHOWN = 500
_CAUSES_SHOWN = 20

Lessons = Sequence[tuple[Event, Lesson]]


def note_name(lesson: Lesson) -> str:
    """Where a lesson is filed, by its symptom; empty when it has nothing to reuse."""
    if not lesson.cause or lesson.one_off:
        return ""
    slug = re.sub(r"[\W_]+", "-", _symptom(lesson.signs).casefold()).strip("-")
    return f"{NOTES}/{slug[:60]}.md"


def shared_files(lessons: Lessons) -> dict[str, str]:
    """The text of each file that outlasts a run, by its name."""
    filed: dict[str, list[tuple[Event, Lesson]]] = {}
    for event, lesson in lessons:
        if name := note_name(lesson):
            filed.setdefault(name, []).append((event, lesson))
    return {
        SESSIONS: _sessions(lessons),
        **{name: _note(each) for name, each in filed.items()},
        **{f"{NOTES}/{name}.md": f"# {p.title}\n\n{p.markdown}" for name, p in patterns().items()},
    }


def _symptom(signs: Signs) -> str:
    detail = signs.mark or " ".join(signs.route[:1] or signs.words[:3])
    return f"{signs.kind.capitalize()}: {detail}" if detail else signs.kind.capitalize()


def _sessions(lessons: Lessons) -> str:
    rows = [
        (
            code(event.run_id),
            prose(lesson.title),
            lesson.outcome.replace("_", " "),
            prose(lesson.cause),
            f"{lesson.trials:,}" if lesson.trials else "",
            f"[note]({name})"
            if (name := note_name(lesson))
            else ("a typo" if lesson.one_off else ""),
        )
        for event, lesson in reversed(lessons[-_SESSIONS_SHOWN:])
    ]
    return "# Sessions\n\n" + table(("Run", "Problem", "Outcome", "Cause", "Trials", "Filed"), rows)


def _note(lessons: Lessons) -> str:
    """The commonest cause is the first question."""
    causes: dict[object, list[tuple[Event, Lesson]]] = {}
    for event, lesson in reversed(lessons):
        key = (lesson.file, lesson.function, lesson.source) if lesson.source else lesson.cause
        causes.setdefault(key, []).append((event, lesson))
    ranked = sorted(causes.values(), key=len, reverse=True)[:_CAUSES_SHOWN]
    branches = [_branch(n, cases[0][1]) for n, cases in enumerate(ranked, 1)]
    parts = [
        f"# {prose(_symptom(lessons[-1][1].signs))}",
        "## Decision tree",
        tree(branches, "it is a new cause."),
    ]
    for number, cases in enumerate(ranked, 1):
        lesson, runs = cases[0][1], ", ".join(code(event.run_id) for event, _ in cases[:10])
        parts += [
            f"## Cause {number}",
            prose(lesson.cause),
            f"Seen in {counted(len(cases), 'run')} ({runs}), last as: {prose(lesson.title)}",
        ]
        if lesson.fix:
            parts += [f"The patch ({lesson.outcome}):", block("\n".join(lesson.fix), "diff")]
        if lesson.ruled_out:
            parts += ["Ruled out:", bullets(map(prose, lesson.ruled_out))]
    return "\n\n".join(parts)


def _branch(number: int, lesson: Lesson) -> Branch:
    if not lesson.source:
        return Branch(
            question=f"Does this hold again? {lesson.cause}",
            check=f"Repeat the test in that run's report, on today's {lesson.signs.kind}.",
            yes=f"see cause {number}.",
        )
    return Branch(
        question=f"Does the request run `{lesson.source}`, or a line like it, and does the "
        "symptom go when that line is changed?",
        check=f"It was in `{lesson.function}`, at {lesson.file}:{lesson.line}.",
        yes=f"see cause {number}.",
    )
