"""An incident's part of the result and of the report."""

from collections.abc import Iterator, Sequence

from autodebugger.investigation.markdown import prose
from autodebugger.investigation.report import Views
from autodebugger.investigation.result import Incident
from autodebugger.journal.events import Event
from autodebugger.journal.facts.incident import Cited, Collected, IncidentExplained, IncidentOpened
from autodebugger.journal.findings import Findings
from autodebugger.journal.hypothesis_state import HypothesisState
from autodebugger.journal.log import latest


def field(events: Sequence[Event]) -> Incident | None:
    if not latest(events, IncidentOpened):
        return None
    collected = latest(events, Collected) or Collected()
    state = HypothesisState.of(events)
    causes = state.cause.hypotheses if state.cause else ()
    explained = latest(events, IncidentExplained)
    if not explained or explained.hypothesis not in causes:
        # A model, or the probes, have named another cause since.
        tested = (
            Cited(text=f"{test.plan.question} Yes.", evidence=test.ran.result)
            for test in state.tests.values()
            if test.ran and any(test.says(cause) == "supports" for cause in causes)
        )
        explained = IncidentExplained(hypothesis="", evidence=tuple(tested))
    return Incident(
        **dict(collected),
        evidence=explained.evidence,
        commit=explained.commit or None,
        runbook=explained.runbook or None,
    )


def timeline(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if (incident := field(events)) and incident.timeline:
        yield "\n".join(
            f"- {each.time:%Y-%m-%d %H:%M:%S} UTC, {each.source}: "
            f"{prose(each.text)} ({each.evidence})"
            for each in incident.timeline
        )


def sources(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if (incident := field(events)) and incident.sources:
        yield "\n".join(
            f"- {prose(each.source)}: {each.state}. {prose(each.detail)}".strip()
            for each in incident.sources
        )


def evidence(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if (incident := field(events)) and incident.evidence:
        yield "\n".join(f"- {prose(each.text)} ({each.evidence})" for each in incident.evidence)
        if incident.runbook:
            yield f"The runbook that fits best: {prose(incident.runbook)}"


VIEWS = Views(
    {"Problem": {"Timeline": timeline, "Sources": sources}, "Root cause": {"Evidence": evidence}},
    {"incident": field},
)
