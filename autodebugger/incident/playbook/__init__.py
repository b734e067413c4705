"""An incident with no model: collect, test runbooks and leads, name the cause, hand over."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from autodebugger.incident.knowledge.runbooks import Runbook, Runbooks
from autodebugger.incident.logs.budget import reading_for, reading_within
from autodebugger.incident.playbook import collectors
from autodebugger.incident.playbook.collectors import Overview, collect
from autodebugger.incident.playbook.conclusion import Finding, conclude, leave_open
from autodebugger.incident.playbook.diagnosis import diagnose
from autodebugger.incident.playbook.handover import hand_over
from autodebugger.incident.playbook.leads import find_leads, in_order
from autodebugger.incident.playbook.runbook_checks import test_runbooks
from autodebugger.incident.playbook.symptoms import IncidentSymptom
from autodebugger.incident.playbook.tester import WEAK, HypothesisTester
from autodebugger.incident.scope import with_files_named, with_sources
from autodebugger.incident.timeline.signals import Signal
from autodebugger.incident.tools.timeline import whole
from autodebugger.incident.units import duration
from autodebugger.investigation.memory.recollections import recall
from autodebugger.investigation.protocol import beliefs, gates, stuck
from autodebugger.journal.facts import Message, Reproduction
from autodebugger.journal.facts.incident import IncidentOpened
from autodebugger.journal.facts.protocol import Check
from autodebugger.journal.findings import start_of
from autodebugger.journal.log import facts
from autodebugger.problem.statement import Problem
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.errors import RefusedError

_IN_THE_CODE = ("exception", "logged-error", "logged-warning", "deploy")
"""The causes that a patch may mend. A full disk is not one for the patch search."""
_RUNBOOKS = 5
_FOR_READING = 0.75
"""Of the budget. The rest is kept for testing what was read."""


def investigate_incident(
    session: DebugSession, budget: float, problem: Problem | None = None
) -> None:
    """All that it finds is journalled. `problem` is the raw form of a request that was given."""
    with reading_within(budget):
        _investigate(session, budget, problem)


def _investigate(session: DebugSession, budget: float, problem: Problem | None) -> None:
    run = session.run
    deadline = time.monotonic() + budget
    event, opened = facts(run.journal.events, IncidentOpened)[-1]
    text = start_of(run.journal.events).objective
    with reading_for(budget * _FOR_READING):
        seen = collect(session, opened, text, event.id)
    runbooks, searched = _runbooks(run, seen, text)

    noted = [beliefs.note_symptom(run, str(each), [seen.event]) for each in seen.symptoms]
    for symptom in seen.symptoms:
        run.say(f"Symptom: {symptom}.")
    findings: list[Finding] = []
    if seen.symptoms:
        tester = HypothesisTester(
            session, seen.timeline, seen.event, seen.symptoms[0], noted[0], deadline
        )
        findings = _explain(tester, opened, runbooks, searched)
        for symptom, name in zip(seen.symptoms[1:], noted[1:], strict=True):
            if findings and not _accounts_for(tester, findings, symptom, name):
                second = replace(tester, symptom=symptom, symptom_id=name)
                findings += _explain(second, opened, (), searched)
    elif not seen.saw_something and any(state.causes and not state.builtin for state in runbooks):
        # With no logs or metrics, the user's word and their runbooks are all there is.
        stated = IncidentSymptom("stated", Signal(source="log", name=text))
        noted = [beliefs.note_symptom(run, text, [event.id])]
        tester = HypothesisTester(session, seen.timeline, seen.event, stated, noted[0], deadline)
        findings = _explain(tester, opened, runbooks, searched)

    cause = conclude(run, findings, seen.symptoms, runbooks) if findings else None
    handed = False
    if not cause or findings[0].kind in _IN_THE_CODE:
        logs = seen.logs if seen.symptoms or opened.service else None
        seconds = max(deadline - time.monotonic(), 0.0)
        with reading_for(seconds * _FOR_READING):
            handed = hand_over(session, opened, problem, logs, noted, seconds, cause or seen.event)
    elif opened.problem:
        run.say("The request was not sent, since the cause is not one for a patch.")
    if handed:
        return
    before = len(run.journal.events)
    _close(session, seen, cause)
    # Being stuck, it may have asked the user. A file in their reply is one more source.
    for told, reply in facts(run.journal.events[before:], Message):
        if reply.role == "user" and (more := with_files_named(opened, reply.text)) != opened:
            run.record(more, [event.id, told.id])
            run.settings = with_sources(run.settings, more)
            return _investigate(session, budget, problem)


def _runbooks(run: Run, seen: Overview, text: str) -> tuple[Sequence[Runbook], str]:
    """They are searched for in the user's words, and in those of the likeliest leads."""
    words = [text]
    for symptom in seen.symptoms[:1]:
        leads = in_order(find_leads(seen.timeline, symptom), symptom, seen.timeline)
        words += [symptom.topic, *(lead.statement for lead in leads[:1])]
    query = " ".join(re.findall(r"[^\W\d_]{3,}|\b5\d\d\b", " ".join(words)))[:500] or text
    knowledge = seen.knowledge
    knowledge.gather("get_known_issues", "past runs", seen.event, query=query)
    found = knowledge.gather(
        "search_runbooks", "runbooks", seen.event, query=query, limit=_RUNBOOKS
    )
    joined = collectors.join(run, [knowledge])
    return (whole(run, found, Runbooks).runbooks if found else ()), joined


def _explain(
    tester: HypothesisTester, opened: IncidentOpened, runbooks: Sequence[Runbook], searched: str
) -> list[Finding]:
    """The team's own runbooks know more than a timeline does, and ours less."""
    timeline, signal = tester.timeline, tester.symptom.signal
    since = timeline.start.isoformat() if timeline.start else opened.since
    onset = signal.began and signal.began.timestamp() - signal.blur
    values = {"onset": f"{onset:.3f}" if onset else since, "since": since, "until": opened.until}

    own = [state for state in runbooks if not state.builtin]
    findings = [
        Finding.of_runbook(tester, *tracked)
        for tracked in test_runbooks(tester, own, values, searched)
    ]
    if diagnosis := diagnose(tester, recall(tester.session.run, [tester.event])):
        findings.append(Finding.of_diagnosis(tester, diagnosis))
    if not findings and signal.began:
        ours = [state for state in runbooks if state.builtin][:1]
        list(test_runbooks(tester, ours, values, searched))
    return findings


def _accounts_for(
    tester: HypothesisTester, findings: list[Finding], symptom: IncidentSymptom, name: str
) -> bool:
    """A later symptom is the same trouble unless it outlasts the cause."""
    first = findings[0]
    return tester.line_up(
        first.hypothesis,
        f"Does it last as long as {symptom.signal.label}?",
        first.signal,
        symptom.signal,
        Check(path="verdict", op="differs", value="too_short"),
        weight=WEAK,
        decisive=False,
        symptom_id=name,
    ).supports


def _close(session: DebugSession, seen: Overview, cause: str | None) -> None:
    run = session.run
    if cause:
        reason = "An incident's state is in the running system, and no replica has it."
        try:
            gates.skip_reproduction(run, reason, [cause])
        except RefusedError:
            return  # An earlier session has a replica that shows it.
    elif seen.measured and seen.read_whole and not (seen.symptoms or seen.unmeasured):
        span = f" in {duration(seen.timeline.seconds)}" if seen.timeline.seconds else ""
        detail = f"No rise stands out{span} of: {', '.join(seen.measured)}."
        run.record(Reproduction(status="not_reproduced", detail=detail), [seen.event])
    else:
        leave_open(run, seen)
        stuck.review(session)
