"""Whole results on disk, so that a tool can answer in a few lines and a handle."""

import json
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from autodebugger.errors import InputError
from autodebugger.formats import refuse_newer
from autodebugger.storage import save_json
from autodebugger.tools.gathered import Gathered
from autodebugger.tools.run import Run, acting

FORMAT = 1
FOLDER = "artifacts"

Result = TypeVar("Result", bound=Gathered)

ResponseFormat = Annotated[
    Literal["concise", "detailed"],
    Field(description="concise gives the counts and a few items; the handle has the rest."),
]

_HANDLE = re.compile(rf"{FOLDER}/e\d{{1,12}}-\w{{1,60}}\.json")
_NAMED_SOURCES = 5


def deliver(run: Run, result: Result, response_format: str) -> Result:
    """Inside a tool: keep the whole result, and name each source that let it down."""
    remarks = [
        f"{report.source}{' is down' * (report.state == 'down')}: {report.detail}"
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


def read_artifact(run: Run, handle: str) -> Any:
    """The whole result that a handle stands for, as JSON data."""
    try:
        if _HANDLE.fullmatch(handle):
            artifact = json.loads((run.folder / handle).read_bytes())
            refuse_newer(artifact, FORMAT, f"The artifact {handle}")
            return artifact["result"]
    except (OSError, ValueError, KeyError):
        pass
    raise InputError(f"This run has no artifact {handle[:100]!r}.", "Call the tool again.")
