"""A recording by place in the source: what each statement and expression was seen to do."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from autodebugger.localize.flow import CHECK_EVERY, Flow
from autodebugger.localize.statements import Place
from autodebugger.problem.recording import Site, Value
from autodebugger.support.deadline import check

_VALUES_KEPT = 12


@dataclass(eq=False)
class Seen:
    """One site."""

    site: Site
    first: int
    last: int = 0
    hits: int = 0
    """In requests, so not at import."""
    trues: int = 0
    values: dict[Value, None] = field(default_factory=dict)
    """Its first few values."""

    @property
    def types(self) -> set[str]:
        return {value.type for value in self.values}


class Observations:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        recording = flow.recording
        self.by_number: dict[int, Seen] = {}
        self.callees: defaultdict[Place, set[int]] = defaultdict(set)
        """The `enter` sites of the functions that a statement called."""
        start = recording.starts[0] if recording.starts else 0
        for event, number in enumerate(recording.site):
            if not event % CHECK_EVERY:
                check()
            seen = self.by_number.get(number)
            if seen is None:
                seen = self.by_number[number] = Seen(recording.sites[number], event)
            value = recording.values[recording.value[event]]
            seen.last = event
            if event >= start:
                seen.hits += 1
                seen.trues += value.text == "True"
            if len(seen.values) < _VALUES_KEPT:
                seen.values[value] = None
            if seen.site.kind == "enter" and flow.inputs[event]:
                self.callees[flow.place(flow.inputs[event][0])].add(number)
        self.at: defaultdict[Place, list[Seen]] = defaultdict(list)
        self.in_function: defaultdict[tuple[str, str], list[Seen]] = defaultdict(list)
        self.statements: dict[Place, Seen] = {}
        self.attribute_types: defaultdict[str, set[str]] = defaultdict(set)
        for seen in self.by_number.values():
            if seen.site.kind == "attribute":
                self.attribute_types[seen.site.name] |= seen.types
            elif seen.site.kind == "written":
                self.attribute_types[seen.site.name].add(flow.shown(seen.first).type)
            self.at[flow.place(seen.first)].append(seen)
            self.in_function[seen.site.file, seen.site.function].append(seen)
            if seen.site.kind == "line":
                self.statements.setdefault(Place(seen.site.file, seen.site.line), seen)

    @cached_property
    def converters(self) -> dict[str, set[str]]:
        """For each function that ran, by name: the types that it both took and returned."""
        found = {}
        for (_, function), inside in self.in_function.items():
            took, gave = (
                {kind for seen in inside if seen.site.kind == role for kind in seen.types}
                for role in ("param", "return")
            )
            if gave:
                found[function.rpartition(".")[2]] = took & gave
        return found

    def ran_at_import(self, place: Place) -> bool:
        starts = self.flow.recording.starts
        return any(starts and seen.first < starts[0] for seen in self.at.get(place, ()))
