"""A run's planning files, as pure views of its events."""

from collections.abc import Sequence
from typing import Any

from autodebugger.investigation.markdown import bullets, code, prose, table
from autodebugger.investigation.memory.actions import next_actions
from autodebugger.investigation.memory.lessons import description
from autodebugger.investigation.memory.trees import patterns, patterns_in
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Hypothesis
from autodebugger.journal.facts.causal import MemoryWrite
from autodebugger.journal.facts.memory import Recalled
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts
from autodebugger.support.plaintext import one_line

PLAN, FINDINGS, PROGRESS, TODO = NAMES = ("task_plan.md", "findings.md", "progress.md", "TODO.md")
_PROGRESS_SHOWN = 400


def run_files(events: Sequence[Event]) -> dict[str, str]:
    found = Findings.of(events)
    return {
        PLAN: plan(events, found),
        FINDINGS: _findings(events, found),
        PROGRESS: _progress(events),
        TODO: f"# Next actions\n\n{todo(events, found)}",
    }


def written(events: Sequence[Event], name: str) -> list[tuple[Event, Any]]:
    """What agents have put in the file `name`, oldest first."""
    return [(e, write.output) for e, write in facts(events, MemoryWrite) if write.name == name]


def plan(events: Sequence[Event], found: Findings) -> str:
    phases = {
        "See the symptom": bool(found.suspects or found.hypotheses),
        "Propose causes": bool(found.hypotheses),
        "Confirm one by a test": bool(found.cause),
        "Verify a fix": bool(found.verdict),
        "Report": bool(found.finished) and not found.ending,
    }
    hypotheses = [
        (h.id, h.state, f"{h.probability:.2f}", prose(h.statement)) for h in found.hypotheses
    ]
    recalled = [
        f"{prose(r.statement)} Its fix: {' '.join(map(code, r.fix))}"
        if r.fix
        else prose(r.statement)
        for _, r in facts(events, Recalled)
    ]
    common = [patterns()[name] for name in patterns_in(description(found))]
    return _document(
        f"Plan: {prose(found.title)}",
        ("Phases", bullets(f"[{'x' if done else ' '}] {name}" for name, done in phases.items())),
        ("Approach", "".join(prose(text) for _, text in written(events, PLAN)[-1:])),
        ("Hypotheses", table(("Id", "State", "Probability", "Statement"), hypotheses)),
        ("Recalled from past runs, to be tested", bullets(recalled)),
        *((f"Common pattern: {each.title.lower()}", each.markdown) for each in common),
    )


def todo(events: Sequence[Event], found: Findings) -> str:
    planned = [action for _, actions in written(events, TODO)[-1:] for action in actions]
    return bullets(f"[ ] {prose(action)}" for action in next_actions(found, planned))


def _findings(events: Sequence[Event], found: Findings) -> str:
    cause, shown = found.cause, found.reproduction
    failed = [f"{code(verdict.patch)}: {prose(verdict.reason)}" for verdict in found.rejected]
    judged = {h.id: (event, h) for event, h in facts(events, Hypothesis) if h.evidence}
    tested = [f"{h.id} is {h.state}: {prose(h.evidence)} ({e.id})" for e, h in judged.values()]
    noted = [
        f"{prose(note['text'])} ({prose(e.agent_id)}, from {', '.join(note['evidence'])})"
        for e, note in written(events, FINDINGS)
    ]
    suspects = [
        f"{prose(f'{s.file}:{s.line}')} {code(s.source)}: {prose('; '.join(s.reasons[:2]))}"
        for s in found.suspects[:5]
    ]
    return _document(
        "Findings",
        ("Cause", f"{prose(cause.summary)} Confidence {cause.confidence:.2f}." if cause else ""),
        ("Reproduction", prose(f"{shown.status}: {shown.detail}") if shown else ""),
        ("Hypotheses", bullets(tested)),
        ("Recorded by agents, in their own words", bullets(noted)),
        ("Suspects", bullets(suspects)),
        ("Patches that failed", bullets(failed)),
    )


def _progress(events: Sequence[Event]) -> str:
    steps = [(event, step) for event in events if (step := _step(event))]
    lines = [
        f"{event.timestamp.astimezone():%H:%M:%S} {event.id} "
        + prose(one_line(f"{event.agent_id}: {step}", 240))
        for event, step in steps[-_PROGRESS_SHOWN:]
    ]
    earlier = len(steps) - len(lines)
    left_out = f"The transcript has the {earlier:,} steps before these.\n\n" if earlier else ""
    return f"# Progress\n\n{left_out}{bullets(lines)}"


def _step(event: Event) -> str:
    fields = event.payload
    match event.event_type:
        case "run_started":
            return f"began {fields['command']}"
        case "tool_result" if fields["error"] is not None:
            return f"`{fields['tool']}` failed: {fields['error']}"
        case "tool_result":
            return f"called `{fields['tool']}`"
        case "progress":
            return str(fields["text"])
        case "hypothesis":
            return f"{fields['id']} is {fields['state']} at {fields['probability']:.2f}"
        case "reproduction":
            return f"reproduction {fields['status'].replace('_', ' ')}"
        case "root_cause":
            return f"found the cause. {fields['summary']}"
        case "verdict":
            return f"the patch {fields['patch']} is {fields['outcome']}"
        case "committed":
            return f"committed on {fields['branch']}"
        case "memory_write" if fields["name"] == PROGRESS:
            return f"noted: {fields['output']}"
        case "run_finished":
            how = "was interrupted" if fields["interrupted"] else "ended"
            return f"{how}: {fields['outcome'].replace('_', ' ')}"
    return ""


def _document(title: str, *sections: tuple[str, str]) -> str:
    return "\n\n".join([f"# {title}", *(f"## {name}\n\n{text}" for name, text in sections if text)])
