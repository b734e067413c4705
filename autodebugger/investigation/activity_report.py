"""The report's section on what the request did outside the repo's code."""

from collections.abc import Iterator, Sequence

from autodebugger.investigation.markdown import block, bullets, code, prose, table
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Outside
from autodebugger.journal.findings import Findings
from autodebugger.localize.calls import LABELS
from autodebugger.problem.handling import Raised


def section(found: Findings, events: Sequence[Event]) -> Iterator[str]:
    if not (activity := found.activity):
        return
    about = ["Recorded in the live service" if activity.on == "live" else "Recorded on a replica"]
    if route := activity.route:
        given = f", with {code(route.parameters)}" if route.parameters else ""
        about.append(f"Route: {prose(str(route))}{given}")
        about += (f"It hides the later route {prose(str(hidden))}" for hidden in route.shadows)
    if activity.templates:
        about.append(f"Templates: {', '.join(map(code, activity.templates))}")
    yield bullets([*about, prose(activity.totals)])
    yield table(
        ("Kind", "Call", "Where", "ms", "Result"),
        (
            (
                LABELS[call.kind],
                code(call.text) + (f" with {code(call.sent)}" if call.sent else ""),
                prose(call.where),
                f"{call.ms:,.1f}",
                " ".join(map(code, (call.result, *call.rows))),
            )
            for call in activity.calls
        ),
    )
    if activity.more_calls:
        yield f"Left out: the {activity.more_calls:,} quickest of the different calls."
    for depth, raised in enumerate(activity.exception.with_causes() if activity.exception else ()):
        yield "It followed this one:" if depth else "This exception ended the request:"
        yield block("\n".join(_traceback(raised)), "text")


def outside(origin: Outside | None) -> str:
    if origin is None:
        return ""
    return f"{prose(origin.lead)}: {code(origin.call)} {code(origin.data)}".strip()


def _traceback(raised: Raised) -> Iterator[str]:
    for frame in raised.frames:
        yield f"  {frame.place} in {frame.function}"
        if frame.source:
            yield f"    {frame.source}"
    yield str(raised)
