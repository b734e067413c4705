"""Answering `trace` and `replay`: find the graph, ask it, and print one view of the answer."""

import json
import runpy
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from autodebugger.cli.trace_flags import TraceFlags, View
from autodebugger.journal.event_graph import Graph, no_event
from autodebugger.journal.events import Event
from autodebugger.journal.references import Reference
from autodebugger.journal.store import JournalStore
from autodebugger.journal.trace import graphfile, mermaid, queries, text_format
from autodebugger.journal.trace.influence import Slice, minimal_slice
from autodebugger.journal.trace.provenance import provenance
from autodebugger.journal.trace.replay import replay
from autodebugger.journal.trace.validation import Fault, basis_faults, shape_faults, validate
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import counted, plain


@dataclass(frozen=True)
class _Answer:
    """Only the view that was asked for is made."""

    data: Callable[[], dict[str, Any]]
    lines: Iterable[str]
    chart: Callable[[], str]
    failed: bool = False
    output: Path | None = None


def answer(asked: TraceFlags, question: str, *arguments: Any) -> int:
    """Print the answer, and return the exit status."""
    if asked.rules:
        _load_rules(asked.rules)
    store, run_id = _open(asked)
    with closing(store):
        questions = _Questions(store, run_id, asked.fixture)
        if asked.fixture and question != "validate":
            questions.refuse(shape_faults(questions.whole()))
        found: _Answer = getattr(questions, question)(*arguments)
        match asked.format or (View.JSON if question == "export" else View.TEXT):
            case View.JSON:
                data = {"format": 1, "run_id": run_id, **found.data()}
                shown = json.dumps(data, indent=2, default=_json)
            case View.MERMAID:
                shown = found.chart()
            case View.TEXT:
                shown = "\n".join(plain(line).replace("\n", "\\n") for line in found.lines)
    if found.output is None:
        print(shown)
    else:
        try:
            found.output.write_text(f"{shown}\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {found.output}: {error.strerror}.") from error
    return int(found.failed)


@dataclass(frozen=True)
class _Questions:
    store: JournalStore
    run_id: str
    file: Path | None

    def validate(self) -> _Answer:
        faults = validate(graph := self.whole())
        size = f"{counted(len(graph.events), 'event')} of {counted(len(graph.by_agent()), 'agent')}"
        end = f"{counted(len(faults), 'fault')} in {size}." if faults else f"Valid: {size}."
        return _Answer(
            lambda: {"valid": not faults, "events": len(graph.events), "faults": faults},
            [*(f"{fault.kind} at {fault}" for fault in faults), end],
            lambda: mermaid.events_chart(graph.events, {f.event: 0 for f in faults}),
            failed=bool(faults),
        )

    def export(self, output: Path | None) -> _Answer:
        events = self.whole().events
        return _Answer(
            lambda: graphfile.export(self.store, self.run_id),
            map(text_format.event_line, events),
            lambda: mermaid.events_chart(events),
            output=output,
        )

    def agents(self) -> _Answer:
        found = queries.agents(self.whole())
        return _Answer(
            lambda: {"agents": found},
            text_format.agent_lines(found),
            lambda: mermaid.agents_chart(found),
        )

    def slice(self, name: str, minimal: bool) -> _Answer:
        graph, event = self._behind(name, with_ports=minimal)
        found = minimal_slice(graph, event) if minimal else Slice(event=event, events=graph.events)
        return _Answer(
            lambda: {name: value for name, value in found if value is not None},
            text_format.slice_lines(found),
            lambda: mermaid.slice_chart(found),
        )

    def why(self, name: str) -> _Answer:
        found = queries.why(*self._behind(name))
        return _Answer(
            lambda: dict(found),
            text_format.why_lines(found),
            lambda: mermaid.events_chart(found.events, [found.event]),
        )

    def reconstruct(self, agent: str, seq: int | None, verify: bool) -> _Answer:
        found = queries.reconstruct(self.store, self.run_id, agent, seq, verify=verify)

        def chart() -> str:
            own = self.whole().by_agent()[agent]
            folded = [event for event in own if event.logical_seq <= found.logical_seq]
            return mermaid.events_chart(folded, [found.state["last_event"]])

        failed = bool(found.verified and found.verified.mismatch)
        return _Answer(lambda: dict(found), text_format.state_lines(found), chart, failed)

    def provenance(self, field: str) -> _Answer:
        named = Reference.parse(field.strip())
        graph, event = self._behind(named.event)
        found = provenance(graph, replace(named, event=event))
        return _Answer(
            lambda: dict(found),
            text_format.provenance_lines(found),
            lambda: mermaid.provenance_chart(found),
        )

    def replay(self) -> _Answer:
        played: list[Event] = []
        done = replay(self.store, self.run_id, played.append)
        return _Answer(
            lambda: {"same": done.difference is None, **dict(done)},
            [*map(text_format.event_line, played), "", *text_format.replay_lines(done)],
            lambda: mermaid.events_chart(played),
            failed=done.difference is not None,
        )

    def whole(self) -> Graph:
        return Graph(self.store.events(self.run_id))

    def refuse(self, faults: list[Fault]) -> None:
        if faults:
            raise InputError(
                f"The graph {self.file or self.run_id} is broken at {faults[0]}",
                "`autodebugger trace validate` lists every fault.",
            )

    def _behind(self, name: str, *, with_ports: bool = True) -> tuple[Graph, str]:
        """The slice of the event that `name` stands for, and its id."""
        try:
            graph = Graph(self.store.slice(self.run_id, event := name.strip()))
        except InputError:
            graph = Graph(self.store.slice(self.run_id, event := self._named(event)))
        for each in graph.events if with_ports else ():
            self.refuse(basis_faults(graph, each))
        return graph, event

    def _named(self, name: str) -> str:
        events = self.store.events(self.run_id)
        found = [event for event in events if name in (event.event_type, "last")]
        found = found or [
            e for e in events if e.event_type == "hypothesis" and e.payload.get("id") == name
        ]
        if not found:
            raise no_event(name)
        if name == "verdict" and len(found) > 1:
            found = _standing(events, found)
        return found[-1].id


def _standing(events: list[Event], verdicts: list[Event]) -> list[Event]:
    """The verdicts on the patch that the run's outcome rests on, in a run of ours."""
    from autodebugger.journal.findings import best_verdict

    try:
        best = best_verdict(events)
    except ValueError:
        return verdicts
    return [e for e in verdicts if e.payload["patch"] == best.patch] if best else verdicts


def _open(asked: TraceFlags) -> tuple[JournalStore, str]:
    if asked.fixture is None:
        from autodebugger.jobs.pastruns import find_run, store_of

        run = find_run(asked.repo, asked.run or "last")
        return store_of(run.repo), run.id
    if asked.run:
        raise InputError("A run and --fixture are two graphs.", "Name one.")
    return graphfile.read_graph(asked.fixture)


def _load_rules(path: Path) -> None:
    try:
        runpy.run_path(str(path), run_name="rules")
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load rules from {path}: {type(error).__name__}: {error}"
        ) from None


def _json(value: BaseModel) -> dict[str, Any]:
    return graphfile.event_json(value) if isinstance(value, Event) else dict(value)
