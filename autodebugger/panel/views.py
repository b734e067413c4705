"""The panel's section of the report."""

from collections.abc import Iterator, Sequence

from autodebugger.investigation.markdown import code, prose, table
from autodebugger.investigation.report import Views
from autodebugger.journal.events import Event
from autodebugger.journal.facts.panel import PanelStarted, Review, Ruling, StepTaken
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts, latest


def section(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if (started := latest(events, PanelStarted)) is None:
        return
    members = ", ".join(f"{role.lower()} {code(model)}" for role, model in started.models.items())
    yield f"The members were: {members}. Objections and reasons are their own words, unchecked."
    reviews = {review.round: review.objections for _, review in facts(events, Review)}
    steps = [taken for _, taken in facts(events, StepTaken) if not taken.skipped]
    rows = [
        (
            str(ruling.round),
            ", ".join(taken.step for taken in steps if taken.round == ruling.round),
            prose(" ".join(f"{o.hypothesis}: {o.text}" for o in reviews.get(ruling.round, ()))),
            ruling.decision.replace("_", " "),
            prose(f"{ruling.reason} {ruling.wanted}"),
        )
        for _, ruling in facts(events, Ruling)
    ]
    if rows:
        yield table(("Round", "Steps", "Objections", "Decision", "Reason"), rows)


VIEWS = Views({"Hypotheses": {"The panel": section}})
