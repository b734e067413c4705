"""The transcript: every event of a run as plain text, in order."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from autodebugger.journal.events import Event
from autodebugger.journal.facts import ToolCall
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import facts
from autodebugger.support.plaintext import one_line, plain

FORMAT = 1
WIDTH = 120


def transcript(events: Sequence[Event]) -> str:
    found = Findings.of(events)
    started = found.started
    calls = Counter(f"{call.plugin}.{call.tool}" for _, call in facts(events, ToolCall))
    head = [
        f"Objective: {found.title}",
        f"Service:   {started.url or 'none'}",
        f"Repo:      {started.repo}",
        f"Agent:     {started.leader}",
        f"Model:     {started.model}",
        f"Started:   {found.began.astimezone():%Y-%m-%d %H:%M:%S %Z}",
        f"Duration:  {found.seconds:.1f} s",
        f"Outcome:   {found.outcome}",
        f"Format:    {FORMAT}",
    ]
    lines = [
        *map(one_line, head),
        "",
        f"Tool calls: {calls.total()}",
        *(f"{n:5}  {one_line(tool)}" for tool, n in calls.most_common()),
        *map(_entry, events),
    ]
    return _first_line(found) + "\n".join(lines) + "\n"


def claim_transcript(folder: Path, found: Findings) -> Path:
    """Return the run's file. When another run has its second, it takes the next that is free."""
    agent, model = (
        re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip(".")[:80]
        for name in (found.started.leader, found.started.model)
    )
    mark = _first_line(found).encode()
    for later in itertools.count():
        moment = found.began.astimezone() + timedelta(seconds=later)
        path = folder / f"{agent}-{model}-{moment:%y%m%d-%H%M%S}.txt"
        try:
            with path.open("xb") as file:
                file.write(mark)
            break
        except FileExistsError:
            with path.open("rb") as file:
                if file.read(len(mark)) == mark:
                    break
    return path


def _first_line(found: Findings) -> str:
    return f"Run:       {found.run_id}\n"


def _entry(event: Event) -> str:
    """A heading, then the payload indented, so that no payload can pass for a heading."""
    payload = event.payload
    match event.event_type:
        case "message":
            what, body = f"message from the {payload['role']}", payload["text"]
        case "brief":
            what, body = f"tells {payload['to']}", payload["text"]
        case "model_call":
            what = (
                f"asks {payload['model']} ({payload['input']} tokens in, {payload['output']} out)"
            )
            body = payload["error"] or ", ".join(call["name"] for call in payload["calls"])
        case "progress":
            what, body = "warning" if payload["warning"] else "progress", payload["text"]
        case "tool_call":
            what, body = f"calls {payload['plugin']}.{payload['tool']}", _json(payload["arguments"])
        case "tool_result" if payload["error"] is not None:
            what, body = f"{payload['tool']} failed after {payload['ms']:g} ms", payload["error"]
        case "tool_result":
            what, body = f"{payload['tool']} took {payload['ms']:g} ms", _json(payload["output"])
        case other:
            what, body = other.replace("_", " "), _json(payload)
    parents = f" (from {', '.join(event.causal_parent_ids)})" if event.causal_parent_ids else ""
    heading = f"[{event.timestamp.astimezone():%H:%M:%S}] {event.id} {event.agent_id}: {what}"
    indented = "".join(f"\n    {line}".rstrip(" ") for line in plain(body).split("\n"))
    return f"\n{one_line(heading + parents)}{indented}"


def _json(data: Any, indent: str = "") -> str:
    """JSON in which a list or an object takes one line where it fits."""
    short = json.dumps(data, ensure_ascii=False)
    if len(indent) + len(short) <= WIDTH or not isinstance(data, dict | list) or not data:
        return short
    inner = f"{indent}  "
    if isinstance(data, dict):
        items = [f"{_json(key)}: {_json(value, inner)}" for key, value in data.items()]
    else:
        items = [_json(item, inner) for item in data]
    return f"{short[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{short[-1]}"
