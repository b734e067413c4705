"""What the tools share: the period that they are asked about, and how a result is delivered."""

import math
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from autodebugger.incident.gathered import Gathered
from autodebugger.incident.times import Clock, Window, read_moment
from autodebugger.session.run import Run, acting
from autodebugger.support.storage import save_json
from autodebugger.tools.results import FOLDER, FORMAT

Since = Annotated[
    str,
    Field(
        description="A time, or an age such as 15m. Default: files whole, a server's last hour.",
    ),
]
Until = Annotated[str, Field(description="Likewise. Default: now.")]
Result = TypeVar("Result", bound=Gathered)

ResponseFormat = Annotated[
    Literal["concise", "detailed"],
    Field(description="concise gives the counts and a few items; the handle has the rest."),
]

_NAMED_SOURCES = 5


def moment(run: Run, text: str) -> float | None:
    return read_moment(text, Clock.of(run.settings)) if text.strip() else None


def window(run: Run, since: str, until: str) -> Window:
    return Window(moment(run, since) or -math.inf, moment(run, until) or math.inf)


def deliver(run: Run, result: Result, response_format: str) -> Result:
    """Inside a tool: keep the whole result, and name each source that let it down."""
    remarks = [
        f"{report.source}{' is down' if report.state == 'down' else ''}: {report.detail}"
        for report in sorted(result.sources, key=lambda report: report.state != "down")
        if report.detail
    ]
    if len(remarks) > _NAMED_SOURCES:
        remarks[_NAMED_SOURCES:] = [f"`sources` has {len(remarks) - _NAMED_SOURCES} more remarks."]
    _, call = acting.get() or ("", "e0")
    tool = next((e.payload["tool"] for e in reversed(run.journal.events) if e.id == call), "result")
    handle = f"{FOLDER}/{call}-{tool}.json"
    summary = " ".join([result.summary, *remarks])
    whole = result.model_copy(update={"summary": summary, "handle": handle})
    document = {"format": FORMAT, "tool": tool, "result": whole.model_dump(mode="json")}
    try:
        (run.folder / FOLDER).mkdir(mode=0o700, exist_ok=True)
        save_json(run.folder / handle, document, run.redactor)
    except OSError as error:
        run.say(f"Cannot keep the whole result of {tool}: {error.strerror}.", warning=True)
        return whole.model_copy(update={"handle": ""})
    if response_format == "detailed":
        return whole
    troubled = tuple(report for report in whole.sources if report.detail)
    many = len(whole.sources) > _NAMED_SOURCES
    return whole.concise().model_copy(update={"sources": troubled} if many else {})
