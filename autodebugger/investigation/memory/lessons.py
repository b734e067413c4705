"""What a run teaches: a pure fold of its events."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from autodebugger.investigation.memory.likeness import tokens, words_of
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Link, Ranking, Suspect, ToolResult
from autodebugger.journal.facts.memory import Lesson, Signs
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts
from autodebugger.support.plaintext import one_line
from autodebugger.support.standins import StandIns

_EXCEPTION = re.compile(r"(?:\w+\.)*([A-Z]\w+)(?:[(:]| at )")
_FIELD = re.compile(r"the body(\S*)")
_FIX_LINES = 12


def description(found: Findings) -> str:
    """The problem in the user's words."""
    problem = found.started.problem or {}
    told = [problem.get(name) or "" for name in ("symptoms", "actual", "context", "history")]
    parts = [" ".join(map(str, part)) if isinstance(part, list) else str(part) for part in told]
    return " ".join(filter(None, [found.started.objective, *parts]))


def signs_of(events: Sequence[Event]) -> Signs:
    """From what was known first, so that a run that has just begun compares with a finished one."""
    found = Findings.of(events)
    problem = found.started.problem or {}
    symptom = str(next(iter(_outputs(events, "record_request")), {}).get("symptom", ""))
    kind, mark = "wrong answer", ""
    if exception := _EXCEPTION.match(symptom):
        kind, mark = "crash", exception[1]
    elif found.started.command == "fix-tests":
        kind = "failing tests"
    elif field := _FIELD.match(symptom):
        mark = " ".join(re.findall(r"[^\W\d]\w*", field[1])[-1:])
    elif (problem.get("expect") or {}).get("ms") or symptom.startswith("it never answers"):
        kind = "slow"
    elif not symptom:
        kind = "other" if problem and found.started.command != "incident" else "incident"
    path = str((problem.get("repro") or {}).get("path", "")).partition("?")[0]
    suspects = next((ranking.suspects for _, ranking in facts(events, Ranking)), ())
    # Once it is split into words, a personal value could no longer be told from the rest.
    said, path = StandIns().hide([f"{description(found)} {symptom.partition(' at ')[0]}", path])
    return Signs(
        kind=kind,
        mark=mark,
        words=words_of(said),
        route=words_of(path),
        functions=tuple(dict.fromkeys(f"{s.file}:{s.function}" for s in suspects[:8])),
    )


def lesson_of(events: Sequence[Event]) -> Lesson:
    found = Findings.of(events)
    rejected = [one_line(h.statement, 200) for h in found.hypotheses if h.state == "rejected"]
    known: dict[str, Any] = {}
    if cause := found.cause:
        fix = _changed_lines(found.verdict.diff) if found.verdict else []
        seen: list[Suspect | Link] = [*found.suspects, *cause.chain]
        here = next((s for s in seen if (s.file, s.line) == (cause.file, cause.line)), None)
        known = {
            "cause": one_line(cause.summary, 400),
            "file": cause.file or "",
            "line": cause.line or 0,
            "function": here.function if here else "",
            "source": here.source if here else "",
            "fix": [one_line(line, 200) for line in fix[:_FIX_LINES]],
            "one_off": is_typo(fix),
        }
    return Lesson(
        title=one_line(found.title, 200),
        outcome=found.outcome,
        signs=signs_of(events),
        ruled_out=tuple(rejected[:5]),
        trials=sum(output.get("trials", 0) for output in _outputs(events, "search_patches")),
        **known,
    )


def is_typo(fix: Sequence[str]) -> bool:
    """Whether a fix only corrects the spelling of one word."""
    old, new = (tokens(" ".join(line[1:] for line in fix if line[0] == sign)) for sign in "-+")
    if len(old) != len(new):
        return False
    changes = {(a.strip("'\""), b.strip("'\"")) for a, b in zip(old, new, strict=True) if a != b}
    if len(changes) != 1:
        return False
    wrong, right = changes.pop()
    if not all(re.fullmatch(r"[^\W\d]{4,}", word) for word in (wrong, right)):
        return False
    # `strip` for `lstrip`, or `rfind` for `find`, is a misunderstanding that can come again.
    if wrong.endswith(right) or right.endswith(wrong):
        return False
    if wrong[0] != right[0] and sorted(wrong) != sorted(right):
        return False
    edits = difflib.SequenceMatcher(None, wrong, right).get_opcodes()
    slips = sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")
    return slips == 1 or (slips == 2 and sorted(wrong) == sorted(right))


def standing(events: Sequence[Event]) -> list[tuple[Event, Lesson]]:
    """The last lesson of each run, oldest first."""
    last = {event.run_id: (event, lesson) for event, lesson in facts(events, Lesson)}
    return sorted(last.values(), key=lambda each: each[0].timestamp)


def _changed_lines(diff: str) -> list[str]:
    changed = re.findall(r"(?m)^(?!--- |\+\+\+ )([-+])[ \t]*(\S.*)$", diff)
    return [f"{sign} {text}" for sign, text in changed]


def _outputs(events: Sequence[Event], tool: str) -> list[dict[str, Any]]:
    results = (event.payload for event in events if event.event_type == ToolResult.TYPE)
    return [result["output"] for result in results if result["tool"] == tool and result["output"]]
