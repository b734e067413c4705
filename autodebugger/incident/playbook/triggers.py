"""Which deploy or commit, if any, brought a confirmed cause."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from autodebugger.incident.playbook.leads import Lead, change_named
from autodebugger.incident.playbook.mechanisms import answers_elsewhere
from autodebugger.incident.playbook.tester import FAIR, STRONG, HypothesisTester
from autodebugger.incident.timeline.signals import Signal, Tie, align
from autodebugger.incident.tools.timeline import tie_between
from autodebugger.journal.facts.protocol import Check

_TESTED = 3
_AT_ONCE = 0.05
"""Of the time that the sources cover."""
_SETTINGS_FILE = re.compile(r"\.(ini|cfg|conf|toml|ya?ml|json|env|properties|tf)$|settings|config")


@dataclass(frozen=True)
class Trigger:
    """With no `hypothesis`, a change that was neither confirmed nor cleared."""

    text: str
    hypothesis: str = ""
    commit: str = ""


@dataclass(frozen=True)
class _Candidate:
    change: Signal
    tie: Tie
    closely_tied: bool
    """By the failure's own names or lines, and not by a word that many a diff has."""
    verdict: str | None
    at_once: bool


def find_trigger(
    tester: HypothesisTester, lead: Lead, telling: Sequence[str], kind: str, parent: str
) -> Trigger | None:
    """Test the changes nearest to it. `telling` are names that the lead's tests have brought."""
    telling = [*telling, *lead.names]
    names = [*telling, *lead.words]
    candidates = _candidates(tester, lead.signal, telling, names) if lead.signal.began else []
    found = None
    for each in candidates[:_TESTED]:
        change, tie, named = each.change, each.tie, change_named(each.change)
        hypothesis = tester.propose(
            f"{named} brought it.",
            0.2 if found and found.hypothesis else 0.5,
            parent,
            kind="bad-config" if tie.related and _SETTINGS_FILE.search(tie.file) else kind,
            file=tie.file,
            line=tie.line or 0,
        )
        if not hypothesis:
            continue
        # Timing alone speaks only against the one change that came just before.
        peers = [c for c in candidates if c.verdict == "fits" and c.change.kind == change.kind]
        suspect = each.at_once and peers == [each] and not (found or lead.failure.external)
        shown = _test(tester, hypothesis, each, lead, names, suspect=suspect)
        state = tester.hypothesis(hypothesis).state
        if state == "confirmed" and not found:
            commit = tie.commit or (change.commits[0] if len(change.commits) == 1 else "")
            found = Trigger(f"{named} brought it. {shown}".strip(), hypothesis, commit)
        elif state == "active" and suspect:
            found = Trigger(f"{named} came just before it, and is not ruled out.")
    return found


def _candidates(
    tester: HypothesisTester, effect: Signal, telling: Sequence[str], names: Sequence[str]
) -> list[_Candidate]:
    """Likeliest first, and of equals the latest."""
    run, timeline, found = tester.session.run, tester.timeline, []
    for change in (signal for signal in reversed(timeline.signals) if signal.source == "change"):
        timing = align(change, effect, timeline)
        each = _Candidate(
            change,
            tie=tie_between(run, change, effect, names),
            closely_tied=bool(tie_between(run, change, effect, telling).related),
            verdict=timing.verdict,
            at_once=(timing.lead_seconds or 0) <= effect.blur + timeline.seconds * _AT_ONCE,
        )
        # A commit from long before that has nothing to do with it is not worth a line.
        if change.kind == "deploy" or each.closely_tied or each.verdict != "too_early":
            found.append(each)
    return sorted(found, key=lambda c: (not c.closely_tied, c.verdict != "fits", not c.tie.related))


def _test(
    tester: HypothesisTester,
    hypothesis: str,
    candidate: _Candidate,
    lead: Lead,
    names: Sequence[str],
    *,
    suspect: bool,
) -> str:
    """Returns what was shown of the change itself."""
    change, tie = candidate.change, candidate.tie
    if candidate.closely_tied:
        # A fault that was deployed may wait for the request that shows it.
        check = Check(path="verdict", op="differs", value="too_late")
        timed = tester.line_up(hypothesis, "Did it come first?", change, lead.signal, check)
    else:
        weight = STRONG if suspect and tie.related is None else FAIR
        timed = tester.test_timing(hypothesis, change, lead.signal, weight=weight)
    if not timed.supports:
        return ""
    tester.cite(hypothesis, f"{change_named(change)}: {timed.output['summary']}", timed.result)
    if tie.related is None:
        return tie.summary if tie.changes_behaviour else ""
    read = tester.test(
        hypothesis,
        "Does its diff touch what fails?",
        "relate_change",
        {"change": change.id, "signal": lead.signal.id, "names": list(names)},
        Check(path="related", op="equals", value=True),
        # Code can break what it does not name.
        decisive=not (suspect and tie.changes_behaviour),
    )
    if not read.supports:
        return ""
    tester.cite(hypothesis, tie.summary, read.result)
    if lead.failure.test == "address" and tie.removed:
        return f"{tie.summary} {answers_elsewhere(tester, hypothesis, tie.removed[0])}".strip()
    return tie.summary
