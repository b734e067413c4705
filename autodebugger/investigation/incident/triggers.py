"""Which deploy or commit, if any, brought a confirmed cause."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from autodebugger.investigation.incident.inquiry import FAIR, STRONG, Inquiry
from autodebugger.investigation.incident.leads import Lead, change_named
from autodebugger.investigation.incident.mechanisms import answers_elsewhere
from autodebugger.journal.facts.protocol import Check
from autodebugger.signals.timeline.order import align
from autodebugger.signals.timeline.results import Connection, Signal
from autodebugger.tools.timeline import connection

_TESTED = 3
_AT_ONCE = 0.05
"""Of the time that the sources cover."""
_SETTINGS_FILE = re.compile(r"\.(ini|cfg|conf|toml|ya?ml|json|env|properties|tf)$|settings|config")


@dataclass(frozen=True)
class Trigger:
    hypothesis: str
    text: str
    commit: str


def find_trigger(
    inquiry: Inquiry, lead: Lead, names: Sequence[str], kind: str, parent: str
) -> Trigger | None:
    """Test the changes nearest to it. One that only happened to be near is rejected."""
    timeline, effect = inquiry.timeline, lead.signal
    changes = [signal for signal in reversed(timeline.signals) if signal.source == "change"]
    ties = {change.id: connection(inquiry.run, change, effect, names) for change in changes}
    timing = {change.id: align(change, effect, timeline) for change in changes}
    # A commit from long before that has nothing to do with it is not worth a line.
    changes = [
        change
        for change in changes
        if change.kind == "deploy"
        or ties[change.id].related
        or timing[change.id].verdict != "too_early"
    ]
    changes.sort(key=lambda c: (not ties[c.id].related, timing[c.id].verdict != "fits"))
    found = None
    for change in changes[:_TESTED] if effect.began else ():
        tie = ties[change.id]
        is_setting = tie.related and _SETTINGS_FILE.search(tie.file)
        hypothesis = inquiry.propose(
            f"{change_named(change)} brought it.",
            0.2 if found else 0.5,
            parent,
            kind="bad-config" if is_setting else kind,
            file=tie.file,
            line=tie.line or 0,
        )
        if hypothesis:
            # With no diff to tie it, only the one change that was logged just before can be it.
            alone = (
                sum(timing[c.id].verdict == "fits" and c.kind == change.kind for c in changes) == 1
            )
            close = (
                timing[change.id].lead_seconds or 0
            ) <= effect.blur + timeline.seconds * _AT_ONCE
            by_timing = alone and close and not (found or lead.failure.external)
            shown = _test(inquiry, hypothesis, change, lead, names, tie, by_timing=by_timing)
            if not found and inquiry.held(hypothesis).state == "confirmed":
                commit = tie.commit or (change.commits[0] if len(change.commits) == 1 else "")
                found = Trigger(
                    hypothesis, f"{change_named(change)} brought it. {shown}".strip(), commit
                )
    return found


def _test(
    inquiry: Inquiry,
    hypothesis: str,
    change: Signal,
    lead: Lead,
    names: Sequence[str],
    tie: Connection,
    *,
    by_timing: bool,
) -> str:
    """Returns what was shown of the change itself."""
    if tie.related:
        # A fault that was deployed may wait for the request that shows it.
        check = Check(path="verdict", op="differs", value="too_late")
        timed = inquiry.line_up(hypothesis, "Did it come first?", change, lead.signal, check)
    else:
        weight = STRONG if by_timing and tie.related is None else FAIR
        timed = inquiry.test_timing(hypothesis, change, lead.signal, weight=weight)
    if not timed.supports:
        return ""
    inquiry.cite(hypothesis, f"{change_named(change)}: {timed.output['summary']}", timed.result)
    if tie.related is None:
        return tie.summary if tie.changes_behaviour else ""
    read = inquiry.test(
        hypothesis,
        "Does its diff touch what fails?",
        "relate_change",
        {"change": change.id, "signal": lead.signal.id, "names": list(names)},
        Check(path="related", op="equals", value=True),
    )
    if not read.supports:
        return ""
    inquiry.cite(hypothesis, tie.summary, read.result)
    if lead.failure.test == "address" and tie.removed:
        return f"{tie.summary} {answers_elsewhere(inquiry, hypothesis, tie.removed[0])}".strip()
    return tie.summary
