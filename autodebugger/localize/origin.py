"""Where did this value come from? Walks back through a recording's flow."""

import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from autodebugger.journal.facts import Outside
from autodebugger.localize.edge_origin import past_the_edge
from autodebugger.localize.flow import CHECK_EVERY, Flow
from autodebugger.localize.statements import Place
from autodebugger.localize.symptom import Symptom
from autodebugger.support.deadline import check

MAX_STEPS = 9

# What each step back costs. A value that is merely handed on is as near as where it arrives.
_COPY, _WRONG, _OPERAND, _OTHER, _BRANCH, _OMITTED, _CALLER = 0.02, 0.1, 0.35, 0.6, 1.0, 1.0, 2.0
_CARRIERS = frozenset({"name", "store", "param", "return", "yield", "written", "each", "bind"})
_NOTES = {"param": "passed in", "return": "returned", "yield": "yielded", "handle": "caught"}


@dataclass(frozen=True)
class Step:
    """One statement of a chain, and the value that it saw or made."""

    place: Place
    function: str
    source: str
    expression: str
    value: str
    note: str
    outside: Outside | None = None
    """Where the value came from, if it entered the service's code here."""


class BackwardSlice:
    """Everything that the seeds depend on, each event with its distance from them."""

    def __init__(self, flow: Flow, seeds: Mapping[int, float], wrong: frozenset[int]) -> None:
        self.flow = flow
        self.cost = cost = array("f", [math.inf]) * len(flow.line)
        self.toward = toward = array("i", [-1]) * len(flow.line)
        for event, start in seeds.items():
            cost[event] = start
        value, identity, line = flow.value, flow.identity, flow.line
        sites, site = flow.recording.sites, flow.recording.site
        for event in range(max(seeds, default=-1), -1, -1):
            if not event % CHECK_EVERY:
                check()
            here = cost[event]
            if here == math.inf:
                continue
            if line[event] == event:
                step = _CALLER if sites[site[event]].kind == "enter" else _BRANCH
                edges = [
                    (other, 0.0 if line[other] == other and step == _BRANCH else step)
                    for other in flow.inputs[event]
                ]
            else:
                edges = [(line[event], 0.0), *((e, _OMITTED) for e in flow.omitted.get(event, ()))]
                mine = identity[value[event]]
                for other in flow.inputs[event]:
                    if identity[value[other]] == mine:
                        edges.append((other, _COPY))
                    elif value[other] in wrong:
                        edges.append((other, _WRONG))
                    else:
                        edges.append((other, _OPERAND if line[other] == line[event] else _OTHER))
            for other, step in edges:
                if here + step < cost[other]:
                    cost[other], toward[other] = here + step, event

    def path_from(self, event: int) -> list[int]:
        path = [event]
        while self.toward[path[-1]] >= 0:
            path.append(self.toward[path[-1]])
        return path


def makes_its_value(flow: Flow, event: int) -> bool:
    """Whether an event made or decided something, rather than handing a value on."""
    kind = flow.recording.site_of(event).kind
    if kind in ("line", "enter", "owner"):
        return False
    inputs = flow.inputs[event]
    if kind in ("test", "raise", "handle"):
        return kind == "test" or not any(other in flow.recording.errors for other in inputs)
    if kind in _CARRIERS and (kind == "name" or not inputs):
        return kind == "return"
    return kind != "param" and not any(flow.same(event, other) for other in inputs)


def origin_of(flow: Flow, event: int, symptom: Symptom | None = None) -> list[int]:
    """The main line of descent of an event's value, from where it was made to the event."""
    wrong = symptom.wrong if symptom else frozenset()
    path, made = [event], 0
    while len(path) < 10_000:
        here = path[-1]
        inputs = [other for other in flow.inputs[here] if flow.line[other] != other]
        follow = [other for other in inputs if flow.same(here, other)]
        follow = follow or [other for other in inputs if flow.value[other] in wrong]
        if not follow and here in flow.recording.errors:
            follow = [bad_operand(flow, here)] if inputs else []
        elif not follow and here in flow.fell_through:
            return [flow.inputs[here][-1], *reversed(path)]
        elif not follow and (made := made + 1) <= 3:
            follow = sorted(inputs, key=lambda other: bool(flow.inputs[other]))
        if not follow:
            break
        # A container's later change explains it better than its creation.
        changes = [e for e in inputs if flow.recording.site_of(e).kind in ("method", "written")]
        loads = (
            flow.recording.site_of(here).kind in ("name", "attribute") and flow.shown(here).address
        )
        path.append(max(changes) if changes and loads else follow[-1])
    return path[::-1]


def steering(flow: Flow, path: Iterable[int], limit: int = 4) -> list[int]:
    """The conditions that led to a path's statements, or kept others from changing its values."""
    tests: dict[int, int] = {}
    for event in path:
        for test in (*flow.inputs[flow.line[event]], *flow.omitted.get(event, ())):
            if flow.recording.site_of(test).kind == "test":
                tests.setdefault(flow.recording.site[test], test)
    return list(tests.values())[:limit]


def bad_operand(flow: Flow, error: int) -> int:
    """The operand that an exception is most likely about: one that its message names."""
    message = flow.shown(error).text

    def blame(event: int) -> tuple[bool, bool, bool, int]:
        value = flow.shown(event)
        empty = value.text in ("None", "''", "[]", "()", "{}", "0")
        return value.text in message, value.type in message, empty, event

    return max(flow.inputs[error], key=blame, default=error)


def chain(flow: Flow, path: Iterable[int]) -> list[Step]:
    """One step for each statement on a path. A long chain keeps its two ends."""
    path, entered, outside = list(path), -1, None
    if crossing := past_the_edge(flow, path):
        descent, outside = crossing
        entered = descent[0]
        path = path if {*descent} <= {*path} else sorted({*path, *descent})
    unique: dict[tuple[Place, str], Step] = {}
    for _, events in groupby(path, key=lambda event: flow.line[event]):
        if step := _step(flow, group := list(events)):
            known = unique.get((step.place, step.value), step).outside
            unique[step.place, step.value] = replace(
                step, outside=outside if entered in group else known
            )
    steps = list(unique.values())
    if len(steps) <= MAX_STEPS:
        return steps
    head, tail = steps[: MAX_STEPS // 2], steps[-(MAX_STEPS - MAX_STEPS // 2) :]
    skipped = f"after {len(steps) - MAX_STEPS} more steps"
    if between := [step for step in steps[len(head) : -len(tail)] if step.outside]:
        head[-1] = between[0]
    first = tail[0]
    note = ", ".join(filter(None, (skipped, first.note)))
    return [*head, replace(first, note=note), *tail[1:]]


def _step(flow: Flow, events: list[int]) -> Step | None:
    event = events[-1]
    site, place = flow.recording.site_of(event), flow.place(event)
    function = site.function
    if site.kind == "enter":
        return None
    note, shown = _NOTES.get(site.kind, ""), event
    if site.kind in ("raise", "handle"):
        note = f"{'catches' if site.kind == 'handle' else 'raises'} {flow.shown(event).text}"
        shown = events[-2] if len(events) > 1 else bad_operand(flow, event)
    elif site.kind == "test":
        note = f"the condition is {flow.shown(event).text}"
        shown = events[0] if len(events) > 1 else max(flow.inputs[event], default=event)
    elif any(other in flow.fell_through for other in events):
        note = "the function ended without a return"
    site = flow.recording.site_of(shown)
    expression, value = flow.code.text(site), flow.shown(shown).text
    if site.kind in ("raise", "handle", "line") or flow.line[shown] != flow.line[event]:
        expression = value = ""
    elif site.kind in ("return", "yield", "param"):
        expression = site.name
    note = ", ".join(filter(None, (note, flow.recording.phase_of(event))))
    short = expression if len(expression) <= 60 else f"{expression[:59]}…"
    return Step(place, function, flow.code.line(place), short, value, note)
