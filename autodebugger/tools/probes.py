"""The Send Log plugin: probes in the live service, or in its replica."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from autodebugger.session.debug_session import DebugSession, per_run
from autodebugger.session.run import Run
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from autodebugger.target import probe_files as probes
from autodebugger.target.probe_files import Moment, ProbeReport, ProbeRequest
from autodebugger.target.runtimes import State
from autodebugger.target.snapshot_reader import rewrite_snapshots
from autodebugger.tools.registry import tool

LIFETIME = 900.0
"""Seconds. It ends a killed debugger's probes where the runtime cannot tell that it died."""


class Probe(BaseModel, frozen=True):
    id: str
    place: str
    state: State
    detail: str
    hits: int
    drops: int

    @classmethod
    def of(cls, report: ProbeReport) -> "Probe":
        return cls.model_validate(report.model_dump())


class ProbeList(BaseModel, frozen=True):
    probes: list[Probe]


@dataclass(frozen=True)
class OwnProbe:
    workspace: Workspace
    """The run's, or a replica's."""
    hold: ExitStack


@per_run
def own_probes(session: DebugSession) -> Iterator[dict[str, OwnProbe]]:
    """By id, the probes that this run has set and not removed."""
    own: dict[str, OwnProbe] = {}
    try:
        yield own
    finally:
        _retire(session.run, own, *own)


def from_replica(snapshot: dict[str, Any]) -> dict[str, Any]:
    """So that nobody takes its values for the live service's."""
    return {**snapshot, "host": "replica"}


def _retire(run: Run, own: dict[str, OwnProbe], *ids: str) -> None:
    gone = {probe_id: own.pop(probe_id) for probe_id in ids if probe_id in own}
    for workspace in {each.workspace for each in gone.values()}:
        here = [probe_id for probe_id, each in gone.items() if each.workspace == workspace]
        probes.remove_probes(workspace, here, strict=False)
        for probe_id in here:
            gone[probe_id].hold.close()
        # Only the run knows its requests' credentials, which the service may hold under any name.
        if workspace == run.workspace:
            rewrite_snapshots(workspace, here, run.redactor.data)
        else:
            rewrite_snapshots(
                workspace, here, lambda data: run.redactor.data(from_replica(data)), run.workspace
            )


@tool("SendLog")
def set_probe(
    session: DebugSession,
    target: Annotated[
        str, Field(description="A line, as rooms/booking.py:41, or a function, as Room.unbook.")
    ],
    when: Annotated[
        str | None,
        Field(
            description="Capture only when this is true. Python without side effects: names, "
            "fields, items, comparisons, len(). At a function's exit also @return and @duration."
        ),
    ] = None,
    log: Annotated[
        str | None, Field(description="A message for each snapshot, such as 'got {len(rows)}'.")
    ] = None,
    watch: Annotated[
        tuple[str, ...], Field(description="Expressions to capture too.", max_length=10)
    ] = (),
    at: Annotated[
        Moment | None,
        Field(description="For a function. 'exception' captures only the calls that raise."),
    ] = None,
    hit_limit: Annotated[int, Field(description="Stop after this many.", ge=1, le=1000)] = 50,
    on: Annotated[
        Literal["live", "replica"],
        Field(description="The replica is the one that send_request sends to."),
    ] = "live",
) -> Probe:
    """Capture variables in the live service, without pausing it or editing its files.

    A line's probe sees the locals just before that line runs. A function's sees its arguments,
    locals, result or exception, and duration. Then send a request, and call get_snapshots.
    """
    request = ProbeRequest(
        target=target,
        when=when,
        log=log,
        watch=watch,
        at=at,
        per_second=min(hit_limit, 50),
        hit_limit=hit_limit,
        lifetime=LIFETIME,
    )
    workspace = session.run.workspace
    if on == "replica":
        with session.playground.replica() as (replica, at_its_end):
            workspace = replica.workspace
    elif session.url:
        session.live.need_runtime()
    own = own_probes(session)
    with ExitStack() as hold:
        report = probes.add_probe(workspace, request, hold=hold)
        own[report.id] = OwnProbe(workspace, hold.pop_all())
    if on == "replica":
        at_its_end.callback(_retire, session.run, own, report.id)
    return Probe.of(report)


@tool("SendLog")
def remove_probe(
    session: DebugSession,
    probe_id: Annotated[str, Field(description="The id that set_probe gave.")],
) -> ProbeList:
    """Remove a probe that this run set, and restore the code. Returns the probes that remain."""
    own = own_probes(session)
    if probe_id not in own:
        raise InputError(
            f"This run has no probe {probe_id!r}.",
            f"It has: {', '.join(own) or 'none'}. `autodebugger probe remove` removes any other.",
        )
    _retire(session.run, own, probe_id)
    return list_probes(session)


@tool("SendLog", default=False)
def list_probes(session: DebugSession) -> ProbeList:
    """List the probes, with their states and how often they were hit."""
    places = dict.fromkeys(
        [session.run.workspace, *(each.workspace for each in own_probes(session).values())]
    )
    return ProbeList(probes=[Probe.of(p) for place in places for p in probes.list_probes(place)])
