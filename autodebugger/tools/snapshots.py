"""The Get Log Result plugin: what probes have captured."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Annotated, Any

from pydantic import BaseModel, Field

from autodebugger.errors import InputError
from autodebugger.service.probes import probe_files, unknown_probe
from autodebugger.service.snapshots import Snapshot, wait_for_snapshots, why_none
from autodebugger.tools.probes import own_probes
from autodebugger.tools.registry import tool
from autodebugger.tools.run import Run, per_run

STACK_FRAMES = 8


class Snapshots(BaseModel, frozen=True):
    snapshots: list[dict[str, Any]]
    """As in a snapshot file, but with only the top of the stack."""
    left_out: int
    """How many more the next call would give."""
    why_none: dict[str, str]
    """For each probe that gave none, the reason."""


@per_run
def _served(run: Run) -> Iterator[set[str]]:
    yield set()


@tool("GetLogResult")
def get_snapshots(
    run: Run,
    probe_ids: Annotated[
        tuple[str, ...], Field(description="Default: every probe that this run has set.")
    ] = (),
    timeout: Annotated[float, Field(description="Seconds to wait.", ge=0, le=120)] = 5,
    limit: Annotated[int, Field(description="The most to return.", ge=1, le=100)] = 5,
) -> Snapshots:
    """Get the probes' snapshots that you have not had yet, waiting for them if need be.

    For a probe with none, it says why: not bound, or not reached.
    """
    wanted = list(dict.fromkeys(probe_ids or own_probes(run)))
    if not wanted:
        raise InputError("This run has set no probe.", "Call set_probe first.")
    served, known = _served(run), probe_files(run.workspace)
    all_set = known.keys() >= set(wanted)
    found = wait_for_snapshots(run.workspace, wanted, timeout if all_set else 0, served=served)
    silent = [probe_id for probe_id in wanted if all(s.probe_id != probe_id for s in found)]
    if unknown := set(silent) - known.keys():
        raise unknown_probe(min(unknown), known)
    # In turns, so that a probe in a loop does not crowd out the others.
    turns = zip_longest(*([s for s in found if s.probe_id == probe_id] for probe_id in wanted))
    chosen: list[Snapshot] = list(filter(None, chain.from_iterable(turns)))[:limit]
    served.update(snapshot.id for snapshot in chosen)
    return Snapshots(
        snapshots=[
            {**s.data, "stack": s.data.get("stack", [])[:STACK_FRAMES]}
            for s in sorted(chosen, key=lambda s: (s.timestamp, s.id))
        ],
        left_out=len(found) - len(chosen),
        why_none=why_none(run.workspace, silent) if silent else {},
    )
