"""Within a round, a read-only call that any member has made is not made again."""

from dataclasses import replace
from functools import wraps
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from autodebugger.journal.facts import ToolResult
from autodebugger.journal.facts.panel import CacheHit
from autodebugger.tools.registry import Tool
from autodebugger.tools.run import Run, acting

_READING_PLUGINS = {
    "SymbolRetriever",
    "SourceCodeRetriever",
    "FindUsages",
    "Logs",
    "Metrics",
    "Knowledge",
}
_READING_TOOLS = {"git_recent_changes", "run_db_explain"}
"""Snapshots and answers are left out: they change with what the panel itself does."""


class RoundCache:
    """A test calls the registry's tools, so no test is ever answered from here."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, bytes], tuple[BaseModel, str]] = {}

    def around(self, tool: Tool) -> Tool:
        if tool.plugin not in _READING_PLUGINS and tool.name not in _READING_TOOLS:
            return tool

        @wraps(tool.function)
        def cached(run: Run, **arguments: Any) -> BaseModel:
            key = tool.name, to_json(arguments)
            if key in self._answers:
                value, call = self._answers[key]
                results = (e for e in run.journal.events if e.event_type == ToolResult.TYPE)
                first = [event.id for event in results if event.causal_parent_ids[:1] == (call,)]
                run.record(CacheHit(tool=tool.name), first)
                return value
            value = tool.function(run, **arguments)
            self._answers[key] = value, (acting.get() or ("", ""))[1]
            return value

        return replace(tool, function=cached)
