"""audit.jsonl: one line for each tool call, with who approved it and what came of it."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from autodebugger.journal.events import Event
from autodebugger.journal.facts import Approval
from autodebugger.session.run import Run
from autodebugger.support.errors import RefusedError
from autodebugger.support.storage import append_json, open_private

FORMAT = 1
_SHOWN_CHARACTERS = 1000

log = logging.getLogger(__name__)


def audit_path(run: Run) -> Path:
    return run.workspace.root / "audit.jsonl"


def audit(
    run: Run, call: Event, within: Sequence[Event], result: Event, failure: BaseException | None
) -> None:
    """Append a finished call, as the journal's events have it."""
    approvals = [
        {name: event.payload[name] for name in ("question", "granted", "approver")}
        for event in within
        if event.event_type == Approval.TYPE
    ]
    text = result.payload["error"] or json.dumps(result.payload["output"], ensure_ascii=False)
    entry = {
        "format": FORMAT,
        "time": call.timestamp.isoformat(),
        "run": run.id,
        "agent": call.agent_id,
        "tool": call.payload["tool"],
        "arguments": call.payload["arguments"],
        "approver": next((a["approver"] for a in reversed(approvals) if a["granted"]), None),
        "approvals": approvals,
        "outcome": _outcome(failure),
        "result": text[:_SHOWN_CHARACTERS] + ("…" if len(text) > _SHOWN_CHARACTERS else ""),
        "event": result.id,
        "ms": result.payload["ms"],
    }
    try:
        append_json(audit_path(run), entry, run.redactor)
    except OSError as error:  # The call has happened, and the journal has it.
        log.warning("Cannot write to %s: %s.", audit_path(run), error.strerror)


def need_audit(run: Run) -> None:
    """Refuse to do something risky that the audit could not take."""
    try:
        os.close(open_private(audit_path(run), os.O_WRONLY | os.O_APPEND | os.O_CREAT))
    except OSError as error:
        raise RefusedError(
            f"Nothing was run, because {audit_path(run)} cannot be written: {error.strerror}.",
            "Make it an ordinary file that you can write, or remove it.",
        ) from error


def _outcome(failure: BaseException | None) -> str:
    if failure is None:
        return "ok"
    if isinstance(failure, RefusedError):
        return "refused"
    return "failed" if isinstance(failure, Exception) else "interrupted"
