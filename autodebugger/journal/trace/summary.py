"""An event in a line."""

import json
from typing import Any

from autodebugger.journal.events import Event
from autodebugger.journal.references import output_of
from autodebugger.support.plaintext import one_line

WIDTH = 100
_TELLING = ("text", "summary", "statement", "question", "request", "detail", "objective", "outcome")


def summary(event: Event, width: int = WIDTH) -> str:
    """What it holds, without its id, agent and type. It takes any payload."""
    get = event.payload.get
    parts: list[Any]
    match event.event_type:
        case "tool_call":
            parts = [get("tool"), get("arguments")]
        case "tool_result" if get("error") is not None:
            parts = [get("tool"), "failed:", get("error")]
        case "tool_result" if isinstance(output := get("output"), dict) and "summary" in output:
            parts = [get("tool"), "gave:", output["summary"]]
        case "tool_result":
            parts = [get("tool"), "gave", compact(get("output"))]
        case "model_call":
            parts = [get("model"), get("error") or get("calls") or None]
        case "agent_spawn":
            parts = [get("agent"), get("task") and f"to: {get('task')}"]
        case "memory_read" | "memory_write":
            parts = [get("name"), f"v{get('version')} =", compact(get("output"))]
        case "decision":
            parts = [get("name"), "=", compact(get("output"))]
        case "hypothesis":
            parts = [get("id"), f"{get('state')}:", get("statement")]
        case "test_ran" if isinstance(readings := get("readings"), list):
            said = (f"{r.get('says')} {r.get('hypothesis')}" for r in _objects(readings))
            parts = [get("id"), ", ".join(said) or get("status")]
        case "verdict":
            parts = [get("outcome"), "for the patch", get("patch")]
        case "run_started" if get("command") and not get("objective"):
            parts = [get("command"), get("url")]
        case "ranking" if suspects := _objects(get("suspects")):
            parts = [", ".join(f"{each.get('file')}:{each.get('line')}" for each in suspects)]
        case "command_ran" if isinstance(failing := get("failing"), list):
            names = ", ".join(str(each.get("name")) for each in _objects(failing))
            parts = [get("passed"), "passed,", len(failing), "failed", names]
        case "bisected" if isinstance(commit := get("first_bad"), dict):
            parts = ["the first bad commit is", str(commit.get("sha"))[:7], commit.get("subject")]
        case _:
            parts = [next(filter(None, map(get, _TELLING)), output_of(event))]
    words = (p if isinstance(p, str) else compact(p) for p in parts if p not in (None, "", {}))
    return one_line(" ".join(word[: 2 * width] for word in words), width)


def _objects(items: Any) -> list[dict[str, Any]]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def compact(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def label(event: Event, width: int = WIDTH) -> str:
    head = one_line(f"{event.id} {event.agent_id} {event.event_type}")
    return f"{head}: {said}" if (said := summary(event, width)) else head
