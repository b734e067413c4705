"""Record the causal graph of any Python program, for `autodebugger trace --fixture`.

with Recorder("graph.json") as recorder:
    planner = recorder.agent("planner")
    worker = planner.spawn("worker")
    quote = worker.tool("quote", {"item": "desk"}, {"price": 120})
    planner.decide("price", {"worker": quote["price"]}, rule="lowest")
"""

import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from autodebugger.journal.events import EventDraft
from autodebugger.journal.references import CAUSAL, MISSING, Basis, at, field_name
from autodebugger.journal.rules import find_rule, rule
from autodebugger.journal.store import MemoryStore
from autodebugger.journal.trace.graphfile import export
from autodebugger.support.redaction import Redactor
from autodebugger.support.storage import save_view

__all__ = ["Agent", "Recorder", "Value", "rule"]


@dataclass(frozen=True, eq=False)
class Value:
    """An event's output, or a part of it: `result["rows"][0]`.

    Inside another event's data it is recorded as an exact copy, and its event becomes a parent.
    """

    id: str
    """The id of its event."""
    value: Any
    """Its JSON data, with nothing redacted."""
    _path: tuple[str, ...] = ()

    def __getitem__(self, key: str | int) -> "Value":
        value = self.value[key]
        if not isinstance(self.value, dict | list):
            raise TypeError(f"{self} is neither an object nor a list.")
        step = key % len(self.value) if isinstance(key, int) else key
        return replace(self, value=value, _path=(*self._path, str(step)))

    def __str__(self) -> str:
        return at(self.id, *self._path)


class Recorder:
    """One graph, safe to share between threads. Its file is written however the block ends."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._run_id = self._path.stem
        self._store = MemoryStore()
        self._redactor = Redactor()
        self._memory: dict[str, tuple[int, Value]] = {}
        self._agent_of: dict[str, str] = {}
        self._lock = threading.RLock()

    def agent(self, name: str) -> "Agent":
        """An agent that nobody spawned."""
        return Agent(self, name)

    def save(self) -> None:
        """Write the graph so far. The file is replaced in one step."""
        with self._lock:
            text = json.dumps(export(self._store, self._run_id), indent=2)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            save_view(self._path, f"{text}\n", self._redactor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.save()


class Agent:
    """Made by `Recorder.agent` or `spawn`.

    Each method records one event. `uses` are the values that it really depended on.
    """

    def __init__(self, recorder: Recorder, name: str, spawn: Value | None = None) -> None:
        if not name:
            raise ValueError("An agent needs a name.")
        self.name = name
        self._recorder = recorder
        self._spawn = spawn

    def event(self, event_type: str, output: Any = None, *, uses: Iterable[Value] = ()) -> Value:
        """Anything that has no method of its own, such as a message."""
        return self._record(event_type, {"output": output}, uses)

    def spawn(self, name: str, task: str = "", *, uses: Iterable[Value] = ()) -> "Agent":
        """Start an agent. Everything that it records depends on this event."""
        spawned = self._record("agent_spawn", {"agent": name, "task": task}, uses)
        return Agent(self._recorder, name, spawned)

    def model(self, name: str, reply: Any, *, uses: Iterable[Value] = ()) -> Value:
        """A model's reply. `uses` is what its prompt held."""
        return self._record("model_call", {"model": name, "output": reply}, uses)

    def tool(
        self,
        name: str,
        arguments: Mapping[str, Any],
        output: Any = None,
        *,
        error: str | None = None,
        uses: Iterable[Value] = (),
    ) -> Value:
        """A call and its result, as two events. Returns the result."""
        call = self._record("tool_call", {"tool": name, "arguments": arguments}, uses)
        return self._record("tool_result", {"tool": name, "output": output, "error": error}, [call])

    def write(self, name: str, value: Any, *, uses: Iterable[Value] = ()) -> Value:
        """The next version of state that the agents share."""
        with self._recorder._lock:
            version = self._recorder._memory.get(name, (0, None))[0] + 1
            payload = {"name": name, "version": version, "output": value}
            written = self._record("memory_write", payload, uses)
            self._recorder._memory[name] = version, deepcopy(written)
            return written

    def read(self, name: str, default: Any = None, *, uses: Iterable[Value] = ()) -> Value:
        """The newest version of shared state; `default`, as version 0, before any write."""
        with self._recorder._lock:
            version, held = self._recorder._memory.get(name, (0, default))
            payload = {"name": name, "version": version, "output": held}
            return self._record("memory_read", payload, uses)

    def merge(
        self, ports: Mapping[str, Value], output: Any = MISSING, *, uses: Iterable[Value] = ()
    ) -> Value:
        """Join several agents' work. By default the output holds each port under its name."""
        return self._record(
            "merge", {"output": ports if output is MISSING else output}, uses, ports
        )

    def decide(
        self,
        name: str,
        ports: Mapping[str, Value],
        output: Any = None,
        *,
        rule: str | Callable[..., Any] = "",
        given: Mapping[str, Any] | None = None,
        uses: Iterable[Value] = (),
    ) -> Value:
        """A decision: a `rule` computes it from the ports, or `output` is what a model chose."""
        rule = rule if isinstance(rule, str) else rule.__name__
        given = to_jsonable_python(given or {})
        if rule:
            if (function := find_rule(rule)) is None:
                raise ValueError(f"There is no rule {rule!r}. Register a function with @rule.")
            if output is not None:
                raise ValueError("Give a rule or an output, not both.")
            output = function({port: each.value for port, each in ports.items()}, **given)
        return self._record("decision", {"name": name, "output": output}, uses, ports, rule, given)

    def _record(
        self,
        event_type: str,
        fields: dict[str, Any],
        uses: Iterable[Value],
        ports: Mapping[str, Value] | None = None,
        rule: str = "",
        given: Any = None,
    ) -> Value:
        recorder, copies = self._recorder, dict[tuple[str, ...], Value]()
        raw = to_jsonable_python(_unwrapped(fields, (), copies), fallback=_named)
        used = [*uses, *(ports or {}).values(), *copies.values()]
        if strangers := [each for each in used if not isinstance(each, Value)]:
            raise TypeError(f"{strangers[0]!r} is not a Value, which an agent's methods return.")
        inside = ("output",) if "output" in fields else ()
        basis = Basis(
            ports={port: str(value) for port, value in (ports or {}).items()},
            rule=rule,
            given=recorder._redactor.data(given or {}),
            exact={
                field_name(*path[len(inside) :]): str(value)
                for path, value in copies.items()
                if path[: len(inside)] == inside
            },
        )
        payload = recorder._redactor.data(raw)
        if causal := basis.model_dump(exclude_defaults=True):
            payload[CAUSAL] = causal
        # Through a parent of its own, an event descends from the spawn already.
        if self._spawn and not any(recorder._agent_of[each.id] == self.name for each in used):
            used.append(self._spawn)
        with recorder._lock:
            event = recorder._store.append(
                EventDraft(
                    run_id=recorder._run_id,
                    agent_id=self.name,
                    event_type=event_type,
                    timestamp=datetime.now(UTC),
                    causal_parent_ids=tuple(dict.fromkeys(each.id for each in used)),
                    payload=payload,
                )
            )
            recorder._agent_of[event.id] = self.name
        return Value(event.id, raw.get("output", raw))


def _unwrapped(data: Any, path: tuple[str, ...], copies: dict[tuple[str, ...], Value]) -> Any:
    if isinstance(data, Value):
        copies[path] = data
        return data.value
    if isinstance(data, Mapping):
        return {str(k): _unwrapped(item, (*path, str(k)), copies) for k, item in data.items()}
    if isinstance(data, list | tuple):
        return [_unwrapped(item, (*path, str(n)), copies) for n, item in enumerate(data)]
    return data


def _named(unknown: object) -> str:
    return f"<{type(unknown).__name__}>"
