"""The failing tests, for the report and the result."""

from collections.abc import Iterator, Sequence

from autodebugger.investigation.markdown import code, prose, table
from autodebugger.investigation.report import Views
from autodebugger.investigation.result import Tests
from autodebugger.journal.events import Event
from autodebugger.journal.facts import RootCause
from autodebugger.journal.facts.changes import CommandRan, Cycle, Escalated
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts, latest

FAILURES_SHOWN = 50


def field(events: Sequence[Event]) -> Tests | None:
    runs = [ran for _, ran in facts(events, CommandRan)]
    if not runs:
        return None
    left, escalated = {each.name for each in runs[-1].failing}, latest(events, Escalated)
    ever = {each.name: each for ran in reversed(runs) for each in ran.failing}
    return Tests(
        mended=tuple(ever[name] for name in sorted(ever.keys() - left)),
        failing=runs[-1].failing,
        escalated=escalated.reason if escalated and left else None,
        cycles=tuple(cycle for _, cycle in facts(events, Cycle)),
        causes=tuple(cause for _, cause in facts(events, RootCause)),
    )


def section(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if not (tests := field(events)):
        return
    if tests.escalated:
        yield f"**Escalated.** {prose(tests.escalated)}"
    for title, failures in (("Still fails", tests.failing), ("Mended", tests.mended)):
        rows = ((code(each.name), prose(each.error), code(each.message)) for each in failures)
        yield table((title, "Error", "Message"), [*rows][:FAILURES_SHOWN])
        if more := len(failures[FAILURES_SHOWN:]):
            yield f"The result's JSON lists {more:,} more."
    yield table(
        ("Attempt", "Failures after it", "Fingerprint", "Change"),
        (
            (
                prose(each.approach or "the start"),
                str(each.failures),
                code(each.fingerprint),
                each.change,
            )
            for each in tests.cycles
        ),
    )
    if tests.causes[1:]:
        yield table(
            ("Fault at", "Cause"),
            ((code(f"{each.file}:{each.line}"), prose(each.summary)) for each in tests.causes),
        )


VIEWS = Views({"Problem": {"Failing tests": section}}, {"tests": field})
