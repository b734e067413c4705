"""Events as a graph. Only `causal_parent_ids` makes an edge."""

from collections.abc import Callable, Iterable
from typing import Any

from autodebugger.journal.events import Event
from autodebugger.journal.references import MISSING, Reference, output_of, value_at
from autodebugger.support.errors import InputError
from autodebugger.support.plaintext import one_line


def no_event(name: str) -> InputError:
    return InputError(
        f"There is no event {one_line(name, 80)!r}.",
        "Give an id or a type of event; `autodebugger trace export --format text` lists them.",
    )


class Graph:
    """A whole run, or a slice of one."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.events = list(events)
        self.by_id = {event.id: event for event in self.events}
        self._order = {event.id: n for n, event in enumerate(self.events)}

    def __getitem__(self, event_id: str) -> Event:
        if event_id not in self.by_id:
            raise no_event(event_id)
        return self.by_id[event_id]

    def parents(self, event: Event) -> list[Event]:
        return [self.by_id[p] for p in event.causal_parent_ids if p in self.by_id]

    def slice(
        self,
        event_id: str,
        follow: Callable[[Event], Iterable[str]] = lambda event: event.causal_parent_ids,
    ) -> list[Event]:
        """An event and its ancestors, in the graph's order."""
        found, waiting = {event_id}, [self[event_id]]
        while waiting:
            for parent in follow(waiting.pop()):
                if parent not in found and parent in self.by_id:
                    found.add(parent)
                    waiting.append(self.by_id[parent])
        return [self.by_id[each] for each in sorted(found, key=self._order.__getitem__)]

    def value(self, reference: Reference) -> Any:
        """The value that a reference names, or `MISSING`."""
        event = self.by_id.get(reference.event)
        return value_at(output_of(event), reference.path) if event else MISSING

    def by_agent(self) -> dict[str, list[Event]]:
        """Each agent's events in its own order."""
        agents: dict[str, list[Event]] = {}
        for event in self.events:
            agents.setdefault(event.agent_id, []).append(event)
        return {name: sorted(own, key=lambda e: e.logical_seq) for name, own in agents.items()}
