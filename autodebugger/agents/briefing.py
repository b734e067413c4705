"""The orchestrator's task: the problem, and the evidence that the playbook has gathered."""

import random
from typing import Any

from autodebugger.agents.context import result_width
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
from autodebugger.journal.facts.incident import Collected, IncidentOpened
from autodebugger.journal.facts.protocol import MinimalReproduction, Seeded, Stuck
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import latest
from autodebugger.journal.references import output_of
from autodebugger.session.run import Run
from autodebugger.tools.results import NARROWEST, as_text, bounded, content

_SUSPECTS = 8
_OF_EACH_KIND = 6
_OF_A_HYPOTHESIS = ("id", "statement", "state", "probability", "evidence")
_OF_AN_INCIDENT = ("get_timeline", "search_runbooks", "get_known_issues")


def brief(run: Run, agent: str) -> Event:
    """Journal the task. Each piece of evidence is a parent of it, and has its handle in it."""
    (shown, stated), (lines, sources) = problem(run), evidence(run)
    text = prompt(
        "task",
        problem=shown,
        outcome=Findings.of(run.journal.events).outcome,
        evidence=lines,
        commit=prompt("commit" if "write" in run.user.allowed else "no-commit"),
    )
    return run.record(Brief(to=agent, text=text), [*stated, *sources])


def problem(run: Run) -> tuple[str, list[str]]:
    """The problem as it stands, and the events that stated it."""
    found, kinds = Findings.of(run.journal.events), (RunStarted.TYPE, ProblemSet.TYPE)
    stated = [event.id for event in run.journal.events if event.event_type in kinds]
    whole = {"objective": found.title, **(found.started.problem or {})}
    return bounded(whole, stated[-1], result_width(run.settings.context_tokens) // 2), stated


def evidence(run: Run) -> tuple[str, list[str]]:
    """The standing evidence, a line each after its handle, and those handles."""
    pieces = _pieces(run.journal.events)
    if seeded := latest(run.journal.events, Seeded):
        random.Random(seeded.seed).shuffle(pieces)
    shown: dict[str, str] = {}
    # The small pieces first, so that the large ones share what those leave.
    room = result_width(run.settings.context_tokens) * 5 // 4
    waiting = sorted(pieces, key=lambda piece: len(as_text(piece[2])))
    for n, (event, _, data) in enumerate(waiting):
        shown[event.id] = bounded(data, event.id, max(room // (len(waiting) - n), NARROWEST))
        room -= len(shown[event.id])
    lines = [f"{event.id} {name}: {shown[event.id]}" for event, name, _ in pieces]
    return "\n".join(lines) or "None.", [event.id for event, _, _ in pieces]


def _pieces(events: list[Event]) -> list[tuple[Event, str, Any]]:
    """The standing facts, oldest first: a later one on the same thing replaces an earlier one."""
    standing: dict[str, dict[str, tuple[Event, str, Any]]] = {}
    for event in events:
        name, payload = event.event_type, event.payload
        data: Any = output_of(event)
        about = ""
        match name:
            case Reproduction.TYPE | MinimalReproduction.TYPE | RootCause.TYPE:
                pass
            case Stuck.TYPE:
                about = payload["rule"]
            case Ranking.TYPE:
                data = payload["suspects"][:_SUSPECTS]
            case Hypothesis.TYPE:
                about, data = payload["id"], {name: payload[name] for name in _OF_A_HYPOTHESIS}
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


def gathered(run: Run) -> tuple[str, list[str]]:
    """What the playbook's collectors brought, a line each after its handle, and those handles."""
    width = max(result_width(run.settings.context_tokens) // 6, NARROWEST)
    last = {
        event.payload.get("tool", event.event_type): event
        for event in run.journal.events
        if event.event_type in (IncidentOpened.TYPE, Collected.TYPE)
        or (event.event_type == ToolResult.TYPE and event.payload["tool"] in _OF_AN_INCIDENT)
    }
    lines = (f"{e.id} {name}: {bounded(content(e), e.id, width)}" for name, e in last.items())
    return "\n".join(lines), [event.id for event in last.values()]
