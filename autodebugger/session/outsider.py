"""What a model or an MCP client is shown of a run, and what its calls mean here."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from autodebugger.codebase.committed import CommittedText
from autodebugger.journal.facts import Message, ToolCall
from autodebugger.journal.log import check_size, facts
from autodebugger.session.run import Run
from autodebugger.support.standins import StandIns

T = TypeVar("T")

_BRANCH_WORDS = frozenset({"autodebugger", "bug", "bugfix", "fix", "hotfix"})


class Outsider:
    """Gets stand-ins for personal values, and may use them as if they were the real ones."""

    def __init__(self) -> None:
        self._stand_ins = StandIns()
        self._seen: dict[str, int] = {}

    def shown(self, run: Run, data: T) -> T:
        self._catch_up(run)
        return self._stand_ins.hide(data)

    def meant(self, data: T) -> T:
        return self._stand_ins.reveal(data)

    def arguments(self, run: Run, tool: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """With real values, except where those would be new to git."""
        check_size(given)
        self._catch_up(run)
        committed = CommittedText(run.workspace.repo)

        def is_private(value: str, edit: Mapping[str, Any]) -> bool:
            is_in_the_file = value in self.meant(str(edit["old"]))
            return not (is_in_the_file or value in committed or _was_written(run, value))

        def real(data: Any) -> Any:
            if isinstance(data, list):
                return [real(item) for item in data]
            if not isinstance(data, Mapping):
                return self._stand_ins.reveal(data)
            if data.keys() >= {"file", "old", "new"}:
                edit = self._stand_ins.reveal(dict(data), lambda value: is_private(value, data))
                return edit | {"old": real(data["old"])}
            return {real(key): real(value) for key, value in data.items()}

        arguments: dict[str, Any] = real(given)
        branch = arguments.get("branch")
        if tool == "commit_patch" and isinstance(branch, str) and _may_leak(run, branch, committed):
            run.say("The branch gets the usual name: the one given may hold runtime values.")
            del arguments["branch"]
        return arguments

    def _catch_up(self, run: Run) -> None:
        """A number that is named anywhere in the run is then known where it has no name."""
        events = run.journal.events[(seen := self._seen.get(run.id, 0)) :]
        self._stand_ins.learn([event.payload for event in events])
        self._seen[run.id] = seen + len(events)


def _was_written(run: Run, value: str) -> bool:
    """Whether an earlier patch brought the value in, which its author then saw as a stand-in."""
    lists = (call.arguments.get("edits") for _, call in facts(run.journal.events, ToolCall))
    edits = (e for each in lists if isinstance(each, list) for e in each if isinstance(e, dict))
    return any(value in str(e.get("new")) and value not in str(e.get("old")) for e in edits)


def _may_leak(run: Run, branch: str, committed: CommittedText) -> bool:
    typed = (said.text for _, said in facts(run.journal.events, Message) if said.role == "user")
    if any(branch in re.findall(r"[\w/-]+(?:\.[\w/-]+)*", text) for text in typed):
        return False
    words = set(re.findall(r"[^\s/-]+", branch)) - _BRANCH_WORDS
    return not all(word in committed for word in words)
