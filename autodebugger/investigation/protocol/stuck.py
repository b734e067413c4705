"""The five ways of being stuck. Each is flagged once, with what to do instead."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from autodebugger.errors import RefusedError
from autodebugger.investigation.protocol import modes
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Message, ProblemSet, RootCause
from autodebugger.journal.facts.protocol import PlannedTest, Stuck, StuckRule
from autodebugger.journal.findings import start_of
from autodebugger.journal.ledger import Examination, Held, Ledger
from autodebugger.journal.log import facts
from autodebugger.tools.run import Run

FALLS = 3
TESTS = 5
COMPOUND_TESTS = 3
FAILURES = 3

OWN_TOOLS = frozenset(
    {
        "propose_hypothesis",
        "revise_hypothesis",
        "show_hypotheses",
        "note_symptom",
        "skip_reproduction",
        "conclude",
        "record_finding",
        "update_plan",
        "read_plan",
        "review",
        "decide",
    }
)
"""They give back what their caller said, which is no evidence."""

ADVICE: dict[StuckRule, str] = {
    "returned": "Split the problem: propose narrower causes that can be tested one by one.",
    "all_rejected": "Information is missing: a similar request that works, what changed lately, "
    "or a function to suspect would give new hypotheses.",
    "falling": "Go back to the evidence, and look at the other hypotheses.",
    "no_cause": "Consider causes that only act together; else hand over the findings.",
    "failing_tool": "Change approach: use another tool, or other arguments.",
}
_WANTED = "What else do you know, such as a function to suspect or a recent change?"


def flag(run: Run, rule: StuckRule, about: str, detail: str, parents: Sequence[str] = ()) -> str:
    """Journal it and ask the person, unless that was done. Returns the advice, with their reply."""
    events = run.journal.events
    new = Stuck(rule=rule, about=about, detail=detail, advice=ADVICE[rule])
    earlier = facts(_since_news(events) if rule == "no_cause" else events, Stuck)
    if any((old.rule, old.about) == (rule, about) for _, old in earlier):
        return new.advice
    last, event = events[-1], run.record(new, parents)
    # A playbook that a model will take over from has somebody to turn to already.
    has_model = start_of(events).model != "none"
    if (has_model and run.leader == "Playbook") or (rule == "failing_tool" and not has_model):
        return new.advice
    if last.agent_id == "User" and not last.payload.get("text"):
        return new.advice  # They have just been asked, and had nothing to add.
    reply = modes.ask_for_help(run, new, _WANTED, event.id)
    return f"{new.advice} The user says: {reply}" if reply else new.advice


def returned(run: Run, rejected: Held) -> RefusedError:
    detail = f"{rejected.id} was rejected, and came back. {rejected.evidence}"
    return RefusedError(detail, flag(run, "returned", rejected.id, detail, [rejected.event]))


def review(run: Run) -> list[str]:
    """Flag what the hypotheses and tests show now, and return the advice."""
    return [
        f"{detail} {flag(run, rule, about, detail, parents)}"
        for rule, about, detail, parents in list(_signs(run.journal.events))
    ]


def refuse_more_of_the_same(run: Run, test: PlannedTest) -> None:
    """After five tests with no cause, only a few of compound causes remain, until news comes."""
    events = run.journal.events
    book = Ledger.of(events)
    count = len(_fruitless(events, book, test.author))
    named = [book.hypotheses.get(each.hypothesis) for each in test.predictions]
    compound = all(held and held.parts for held in named)
    if count >= TESTS + COMPOUND_TESTS * compound:
        what = "Hand over the findings: say what was ruled out, and what is not known."
        if count < TESTS + COMPOUND_TESTS:
            what = f"Propose a compound cause, naming its `parts`, and test that. Or else: {what}"
        raise RefusedError(f"{count} tests have confirmed no cause.", what)


def _signs(events: Sequence[Event]) -> Iterator[tuple[StuckRule, str, str, list[str]]]:
    book = Ledger.of(events)
    if book.in_state("confirmed"):
        return
    rejected = [held for held in book.in_state("rejected") if held.origin != "patch"]
    if rejected and not book.live:
        names = ", ".join(held.id for held in rejected)
        detail = f"Every hypothesis was rejected ({names}), so nothing is left to test."
        yield "all_rejected", names, detail, [held.event for held in rejected]
    searching = {t.ran_event for t in book.tests.values() if t.plan.trial}
    by_search = {e.id for e in events if searching.intersection(e.causal_parent_ids)}
    for held in book.live:
        steps = [change for change in held.log if change.event not in by_search][-FALLS - 1 :]
        if len(steps) > FALLS and all(b.belief < a.belief for a, b in pairwise(steps)):
            figures = ", ".join(f"{step.belief:.2f}" for step in steps)
            detail = f"Confidence in {held.id} fell {FALLS} times in a row: {figures}."
            yield "falling", held.id, detail, [held.event]
    author = [*book.tests.values()][-1].plan.author if book.tests else ""
    if len(tests := _fruitless(events, book, author)) >= TESTS:
        detail = f"{len(tests)} tests have confirmed no cause."
        yield "no_cause", author, detail, [test.ran_event for test in tests]


def _fruitless(events: Sequence[Event], book: Ledger, author: str) -> list[Examination]:
    """The tests that ran since the last news. A model does not pay for the playbook's."""
    recent = {event.id for event in _since_news(events)}
    return [
        test
        for test in book.tests.values()
        if test.event in recent and test.readings and not test.plan.trial
        if test.plan.author == author
    ]


def _since_news(events: Sequence[Event]) -> Sequence[Event]:
    """News is a word from the user, a new problem, or a cause."""
    for n in reversed(range(len(events))):
        kind, payload = events[n].event_type, events[n].payload
        told = kind == Message.TYPE and payload["role"] == "user" and payload["text"]
        if told or kind in (ProblemSet.TYPE, RootCause.TYPE):
            return events[n + 1 :]
    return events
