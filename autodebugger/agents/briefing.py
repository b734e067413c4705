"""The orchestrator's task: the problem, and the evidence that the playbook has gathered."""

from typing import Any

from autodebugger.agents.history import result_width
from autodebugger.agents.prompts import prompt
from autodebugger.journal.events import Event
from autodebugger.journal.facts import (
    Brief,
    Hypothesis,
    ProblemSet,
    Progress,
    Ranking,
    Reproduction,
    RootCause,
    RunStarted,
    ToolResult,
    Verdict,
)
from autodebugger.journal.findings import Findings
from autodebugger.tools.results import NARROWEST, as_text, bounded, content
from autodebugger.tools.run import Run

_SUSPECTS = 8
_OF_EACH_KIND = 4


def brief(run: Run, agent: str) -> Event:
    """Journal the task. Each piece of evidence is a parent of it, and has its handle in it."""
    events = run.journal.events
    found = Findings.of(events)
    stated = [e.id for e in events if e.event_type in (RunStarted.TYPE, ProblemSet.TYPE)]
    evidence = _evidence(events)
    width = result_width(run.settings.context_tokens)
    shown: dict[str, str] = {}
    # The small pieces first, so that the large ones share what those leave.
    room, waiting = width * 5 // 4, sorted(evidence, key=lambda piece: len(as_text(piece[2])))
    for n, (event, _, data) in enumerate(waiting):
        shown[event.id] = bounded(data, event.id, max(room // (len(waiting) - n), NARROWEST))
        room -= len(shown[event.id])
    lines = [f"{event.id} {name}: {shown[event.id]}" for event, name, _ in evidence]
    problem = {"objective": found.title, **(found.started.problem or {})}
    text = prompt(
        "task",
        problem=bounded(problem, stated[-1], width // 2),
        outcome=found.outcome,
        evidence="\n".join(lines) or "None.",
        commit=prompt("commit" if "write" in run.user.allowed else "no-commit"),
    )
    return run.record(Brief(to=agent, text=text), [*stated, *(e.id for e, _, _ in evidence)])


def _evidence(events: list[Event]) -> list[tuple[Event, str, Any]]:
    """The standing facts, oldest first: a later one on the same thing replaces an earlier one."""
    standing: dict[str, dict[str, tuple[Event, str, Any]]] = {}
    for event in events:
        name, payload = event.event_type, event.payload
        data: Any = payload
        about = ""
        match name:
            case Reproduction.TYPE | RootCause.TYPE:
                pass
            case Ranking.TYPE:
                data = payload["suspects"][:_SUSPECTS]
            case Hypothesis.TYPE:
                about = payload["id"]
            case Verdict.TYPE:
                about = payload["patch"]
            case Progress.TYPE if payload["warning"]:
                name, about, data = "warning", payload["text"], payload["text"]
            case ToolResult.TYPE if payload["tool"] == "record_request":
                if "recording" in standing:
                    continue  # The first is of the failing request.
                name, data = "recording", content(event)
            case ToolResult.TYPE if payload["tool"] == "search_patches":
                name, data = "search", content(event)
            case _:
                continue
        standing.setdefault(name, {})[about] = event, name, data
    return [item for kind in standing.values() for item in [*kind.values()][-_OF_EACH_KIND:]]
