"""The Send Log plugin: probes in the live service."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Annotated

from pydantic import BaseModel, Field

from autodebugger.errors import InputError
from autodebugger.service import probes
from autodebugger.service.probes import Moment, ProbeReport, ProbeRequest
from autodebugger.service.runtimes import State
from autodebugger.service.snapshots import rewrite_snapshots
from autodebugger.tools.live import need_runtime
from autodebugger.tools.registry import tool
from autodebugger.tools.run import Run, per_run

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


@per_run
def own_probes(run: Run) -> Iterator[dict[str, ExitStack]]:
    """The ids of the probes that this run has set and not removed, each with our hold on it."""
    holds: dict[str, ExitStack] = {}
    try:
        yield holds
    finally:
        _retire(run, holds)


def _retire(run: Run, holds: dict[str, ExitStack]) -> None:
    ids = list(holds)
    probes.remove_probes(run.workspace, ids, strict=False)
    for hold in holds.values():
        hold.close()
    # Only the run knows its requests' credentials, which the service may hold under any name.
    rewrite_snapshots(run.workspace, ids, run.redactor.data)


@tool("SendLog")
def set_probe(
    run: Run,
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
) -> Probe:
    """Capture variables in the live service, without pausing it or editing its files.

    A line's probe sees the locals just before that line runs. A function's sees its arguments,
    locals, result or exception, and duration. Then send a request, and call get_snapshots.
    """
    if run.url:
        need_runtime(run)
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
    own = own_probes(run)
    with ExitStack() as hold:
        report = probes.add_probe(run.workspace, request, hold=hold)
        own[report.id] = hold.pop_all()
    return Probe.of(report)


@tool("SendLog")
def remove_probe(
    run: Run, probe_id: Annotated[str, Field(description="The id that set_probe gave.")]
) -> ProbeList:
    """Remove a probe that this run set, and restore the code. Returns the probes that remain."""
    own = own_probes(run)
    if probe_id not in own:
        raise InputError(
            f"This run has no probe {probe_id!r}.",
            f"It has: {', '.join(own) or 'none'}. `autodebugger probe remove` removes any other.",
        )
    _retire(run, {probe_id: own.pop(probe_id)})
    return list_probes(run)


@tool("SendLog", default=False)
def list_probes(run: Run) -> ProbeList:
    """List the probes in the live service, with their states and how often they were hit."""
    return ProbeList(probes=[Probe.of(report) for report in probes.list_probes(run.workspace)])
