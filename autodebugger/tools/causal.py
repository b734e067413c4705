"""Journalling decisions, merges, spawns and shared memory, so that `trace` can explain them.

As with `Run.record`, an event inside a tool belongs to the caller and depends on the call.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from autodebugger.journal.events import Event
from autodebugger.journal.facts import Fact
from autodebugger.journal.facts.causal import MemoryRead, MemoryWrite, Merge, Spawn
from autodebugger.journal.references import Basis
from autodebugger.journal.rules import Rule
from autodebugger.session.run import Run, acting


def evaluate(run: Run, rule: Rule, ports: Mapping[str, str], **given: Any) -> Any:
    """What `rule` makes of the journalled values that `ports` refer to."""
    return rule({name: run.journal.value(source) for name, source in ports.items()}, **given)


def decide(
    run: Run,
    fact: Fact,
    ports: Mapping[str, str],
    rule: Rule | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    exact: Mapping[str, str] | None = None,
    parents: Iterable[str] = (),
    agent: str | None = None,
) -> Event:
    """Journal any fact as a decision on `ports`, which become its parents.

    `rule` must give the same answer as `fact` holds. A model's decision has no rule.
    """
    basis = Basis(
        ports=dict(ports),
        rule=rule.__name__ if rule else "",
        given=dict(given or {}),
        exact=dict(exact or {}),
    )
    return _record(run, fact, agent, parents, basis)


def copy(
    run: Run,
    fact: Fact,
    exact: Mapping[str, str],
    parents: Iterable[str] = (),
    *,
    agent: str | None = None,
) -> Event:
    """Journal a fact with fields that are unchanged copies: `exact` maps each to its source."""
    return _record(run, fact, agent, parents, Basis(exact=dict(exact)))


def spawn(
    run: Run, child: str, task: str = "", parents: Iterable[str] = (), *, agent: str | None = None
) -> Event:
    """Start the agent `child`. Its first event should have this one as a parent."""
    return _record(run, Spawn(agent=child, task=task), agent, parents)


def merge(
    run: Run,
    ports: Mapping[str, str],
    output: Any = None,
    *,
    exact: Mapping[str, str] | None = None,
    parents: Iterable[str] = (),
    agent: str | None = None,
) -> Event:
    """Join the work of several agents."""
    return decide(run, Merge(output=output), ports, exact=exact, parents=parents, agent=agent)


def read_memory(
    run: Run,
    name: str,
    value: Any,
    parents: Iterable[str] = (),
    *,
    origin: str = "",
    agent: str | None = None,
) -> Event:
    """Journal that `value` was read from shared state. It depends on the run's last write of it."""
    with run.journal.lock:
        last = _last_write(run, name)
        version = last.payload["version"] if last else 0
        fact = MemoryRead(name=name, version=version, output=value, origin=origin)
        return _record(run, fact, agent, [*parents, *([last.id] if last else [])])


def write_memory(
    run: Run,
    name: str,
    value: Any,
    parents: Iterable[str] = (),
    *,
    exact: Mapping[str, str] | None = None,
    agent: str | None = None,
) -> Event:
    """Journal the next version of shared state. A read that it builds on is one of `parents`."""
    with run.journal.lock:
        last = _last_write(run, name)
        fact = MemoryWrite(
            name=name, version=last.payload["version"] + 1 if last else 1, output=value
        )
        return _record(run, fact, agent, parents, Basis(exact=dict(exact or {})))


def _last_write(run: Run, name: str) -> Event | None:
    run.journal.refresh()
    writes = (e for e in reversed(run.journal.events) if e.event_type == MemoryWrite.TYPE)
    return next((event for event in writes if event.payload["name"] == name), None)


def _record(
    run: Run, fact: Fact, agent: str | None, parents: Iterable[str], basis: Basis | None = None
) -> Event:
    caller, *call = acting.get() or (run.leader,)
    return run.journal.record(fact, agent or caller, [*call, *parents], basis)
