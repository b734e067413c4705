"""The leader's tools for its memory. They journal, and the writer follows."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.investigation.memory import plan_files
from autodebugger.investigation.memory.actions import FEWEST, MOST
from autodebugger.journal.facts import Hypothesis, ToolResult
from autodebugger.journal.facts.memory import Recalled
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import InputError
from autodebugger.tools.causal import read_memory, write_memory
from autodebugger.tools.dispatch import Citing
from autodebugger.tools.registry import Tool

PLUGIN = "Memory"
_FINDINGS_SHOWN = 12

Line = Annotated[str, Field(min_length=1, max_length=300)]


class Versions(BaseModel):
    versions: dict[str, int]


class PlanText(Citing):
    text: str


def record_finding(
    session: DebugSession,
    text: Annotated[str, Field(min_length=1, max_length=1000, description="What was seen.")],
    evidence: Annotated[
        tuple[str, ...],
        Field(max_length=10, description="Handles of results. Default: your last two."),
    ] = (),
) -> Versions:
    """Keep a finding in findings.md, where it outlasts your context. It confirms nothing."""
    run = session.run
    results = [e for e, r in facts(run.journal.events, ToolResult) if r.tool not in NAMES]
    known = [event.id for event in results]
    if unknown := [handle for handle in evidence if handle not in known]:
        raise InputError(f"{unknown[0]!r} is no tool's result.", "Leave `evidence` out.")
    if not (cited := list(evidence) or known[-2:]):
        raise InputError("Nothing has been collected yet.", "A finding rests on a tool's result.")
    event = write_memory(run, plan_files.FINDINGS, {"text": text, "evidence": cited}, cited)
    return Versions(versions={plan_files.FINDINGS: event.payload["version"]})


def update_plan(
    session: DebugSession,
    approach: Annotated[str, Field(max_length=2000, description="For task_plan.md.")] = "",
    actions: Annotated[
        tuple[Line, ...], Field(max_length=MOST, description="The next 3 to 7, for TODO.md.")
    ] = (),
    progress: Annotated[str, Field(max_length=300, description="A line for progress.md.")] = "",
) -> Versions:
    """Replace your approach or your next actions, or log progress. What you leave out stays."""
    if 0 < len(actions) < FEWEST:
        raise InputError(f"Give {FEWEST} to {MOST} actions, not {len(actions)}.")
    given = {
        plan_files.PLAN: approach,
        plan_files.TODO: list(actions),
        plan_files.PROGRESS: progress,
    }
    if not any(given.values()):
        raise InputError("There is nothing to update.", "Give approach, actions or progress.")
    events = {
        name: write_memory(session.run, name, value) for name, value in given.items() if value
    }
    return Versions(versions={name: event.payload["version"] for name, event in events.items()})


def read_plan(session: DebugSession) -> PlanText:
    """Reread the plan, the hypotheses, your findings and the next actions."""
    return reread(session.run)


def reread(run: Run, agent: str | None = None, parents: Iterable[str] = ()) -> PlanText:
    """The plan as it stands, citing the reads of it and the facts that it shows."""
    events = run.journal.events
    found = Findings.of(events)
    noted = plan_files.written(events, plan_files.FINDINGS)[-_FINDINGS_SHOWN:]
    parts = [plan_files.plan(events, found)]
    if noted:
        lines = [f"- {note['text']} ({', '.join(note['evidence'])})" for _, note in noted]
        parts += ["## Findings", "\n".join(lines)]
    parts += ["## Next actions", plan_files.todo(events, found)]
    cites = [*{h.id: e.id for e, h in facts(events, Hypothesis)}.values()]
    cites += [event.id for event, _ in (*facts(events, Recalled), *noted)]
    for name in (plan_files.PLAN, plan_files.TODO):
        last = [value for _, value in plan_files.written(events, name)[-1:]]
        if last or name == plan_files.PLAN:
            cites.append(read_memory(run, name, next(iter(last), None), parents, agent=agent).id)
    return PlanText(cites=tuple(cites), text="\n\n".join(parts))


TOOLS = tuple(Tool(each, PLUGIN) for each in (record_finding, update_plan, read_plan))
NAMES = frozenset(tool.name for tool in TOOLS)
