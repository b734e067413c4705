"""The Get Log Result plugin: what probes have captured."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Annotated, Any

from pydantic import BaseModel, Field

from autodebugger.session.debug_session import DebugSession, per_run
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from autodebugger.target.probe_files import probe_files, unknown_probe
from autodebugger.target.snapshot_reader import Snapshot, wait_for_snapshots, why_none
from autodebugger.tools.probes import from_replica, own_probes
from autodebugger.tools.registry import tool

STACK_FRAMES = 8


class Snapshots(BaseModel, frozen=True):
    snapshots: list[dict[str, Any]]
    """As in a snapshot file, but with only the top of the stack."""
    left_out: int
    """How many more the next call would give."""
    why_none: dict[str, str]
    """For each probe that gave none, the reason."""


@per_run
def _served(session: DebugSession) -> Iterator[set[str]]:
    yield set()


@tool("GetLogResult")
def get_snapshots(
    session: DebugSession,
    probe_ids: Annotated[
        tuple[str, ...], Field(description="Default: every probe that this run has set.")
    ] = (),
    timeout: Annotated[float, Field(description="Seconds to wait.", ge=0, le=120)] = 5,
    limit: Annotated[int, Field(description="The most to return.", ge=1, le=100)] = 5,
) -> Snapshots:
    """Get the probes' snapshots that you have not had yet, waiting for them if need be.

    For a probe with none, it says why: not bound, or not reached.
    """
    wanted = list(dict.fromkeys(probe_ids or own_probes(session)))
    if not wanted:
        raise InputError("This run has set no probe.", "Call set_probe first.")
    served, own = _served(session), own_probes(session)
    by_place: dict[Workspace, list[str]] = {}
    for probe_id in wanted:
        place = own[probe_id].workspace if probe_id in own else session.run.workspace
        by_place.setdefault(place, []).append(probe_id)
    found: list[Snapshot] = []
    reasons: dict[str, str] = {}
    for place, ids in by_place.items():
        known = probe_files(place)
        seconds = timeout / len(by_place) if known.keys() >= set(ids) else 0
        new = wait_for_snapshots(place, ids, seconds, served=served)
        silent = [probe_id for probe_id in ids if all(s.probe_id != probe_id for s in new)]
        if unknown := set(silent) - known.keys():
            raise unknown_probe(min(unknown), known)
        reasons |= why_none(place, silent) if silent else {}
        is_live = place == session.run.workspace
        found += new if is_live else [replace(s, data=from_replica(s.data)) for s in new]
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
        why_none=reasons,
    )
