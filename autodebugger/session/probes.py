"""A session's probes, in the live service or in its playground, and their snapshots."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from autodebugger.problem.calls import SqlCall
from autodebugger.problem.exchange import Request
from autodebugger.session.live import LiveService
from autodebugger.session.localizer import Localizer
from autodebugger.session.playground import Playground
from autodebugger.session.run import Run
from autodebugger.session.subject import Subject
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError
from autodebugger.support.redaction import MARK
from autodebugger.target import probe_files
from autodebugger.target.probe_files import ProbeReport, ProbeRequest
from autodebugger.target.runtimes import all_runtimes
from autodebugger.target.snapshot_reader import (
    Snapshot,
    rewrite_snapshots,
    wait_for_snapshots,
    why_none,
)

_MOST_CELLS = 1000
"""As many as a probe file takes."""


@dataclass(frozen=True)
class _OwnProbe:
    workspace: Workspace
    """The run's, or a replica's."""
    hold: ExitStack
    request: ProbeRequest


class NewSnapshots(NamedTuple):
    snapshots: list[Snapshot]
    left_out: int
    why_none: dict[str, str]
    """For each probe that gave none, the reason."""


class SessionProbes:
    def __init__(
        self,
        run: Run,
        subject: Subject,
        live: LiveService,
        playground: Playground,
        localizer: Localizer,
    ) -> None:
        self._run, self._subject, self._live, self._playground = run, subject, live, playground
        self._localizer = localizer
        self._own: dict[str, _OwnProbe] = {}
        self._served: set[str] = set()

    def add(self, request: ProbeRequest, *, on_replica: bool) -> ProbeReport:
        """Set a probe that ends with the session, or with the replica that it is in."""
        workspace = self._run.workspace
        request = request.model_copy(update={"secret_cells": self._secret_cells()})
        if on_replica:
            with self._playground.replica() as (replica, at_its_end):
                workspace = replica.workspace
        elif self._subject.target:
            self._live.need_runtime()
        with ExitStack() as hold:
            report = probe_files.add_probe(workspace, request, hold=hold)
            self._own[report.id] = _OwnProbe(workspace, hold.pop_all(), request)
        if on_replica:
            at_its_end.callback(self._retire, report.id)
        return report

    def remove(self, probe_id: str) -> None:
        if probe_id not in self._own:
            own = ", ".join(self._own) or "none"
            raise InputError(
                f"This run has no probe {probe_id!r}.",
                f"It has: {own}. `autodebugger probe remove` removes any other.",
            )
        self._retire(probe_id)

    def reports(self) -> list[ProbeReport]:
        """On every probe of the service, whoever set it, and on ours in a replica."""
        places = dict.fromkeys([self._run.workspace, *(p.workspace for p in self._own.values())])
        return [report for place in places for report in probe_files.list_probes(place)]

    def in_the_service(self) -> dict[str, str]:
        """The place of each of our own in the live service, by its id."""
        live = self._run.workspace
        return {name: p.request.target for name, p in self._own.items() if p.workspace == live}

    def new_snapshots(self, probe_ids: Sequence[str], timeout: float, limit: int) -> NewSnapshots:
        """Those that no call has given yet, oldest first. With no ids, of all our own probes."""
        own, live = self._own, self._run.workspace
        wanted = list(dict.fromkeys(probe_ids or own))
        if not wanted:
            raise InputError("This run has set no probe.", "Call set_probe first.")
        by_place: dict[Workspace, list[str]] = {}
        for probe_id in wanted:
            place = own[probe_id].workspace if probe_id in own else live
            by_place.setdefault(place, []).append(probe_id)
        found: list[Snapshot] = []
        reasons: dict[str, str] = {}
        for place, ids in by_place.items():
            known = probe_files.probe_files(place)
            seconds = timeout / len(by_place) if known.keys() >= set(ids) else 0
            new = wait_for_snapshots(place, ids, seconds, served=self._served)
            if new:  # A request's later ones may still be queued. Asked, a runtime writes them.
                all_runtimes(place, fresh=True)
                new = wait_for_snapshots(place, ids, 0, served=self._served)
            silent = [probe_id for probe_id in ids if all(s.probe_id != probe_id for s in new)]
            if unknown := set(silent) - known.keys():
                raise probe_files.unknown_probe(min(unknown), known)
            reasons |= why_none(place, silent) if silent else {}
            found += new if place == live else [replace(s, data=_from_replica(s.data)) for s in new]
        # In turns, so that a probe in a loop does not crowd out the others.
        turns = zip_longest(*([s for s in found if s.probe_id == probe_id] for probe_id in wanted))
        chosen: list[Snapshot] = list(filter(None, chain.from_iterable(turns)))[:limit]
        self._served.update(snapshot.id for snapshot in chosen)
        chosen.sort(key=lambda snapshot: (snapshot.timestamp, snapshot.id))
        return NewSnapshots(chosen, len(found) - len(chosen), reasons)

    def snapshots_of(self, request: Request, timeout: float, limit: int) -> NewSnapshots:
        """Send a request to the live service, and give what our probes' places see of it alone.

        Other traffic uses up a probe's rate and hits, so each gets a copy for this one request.
        """
        mark = secrets.token_hex(8)
        if not (wanted := self.in_the_service()):
            raise InputError("This run has set no probe in the live service.")
        copies: dict[str, str] = {}
        try:
            for name in wanted:
                marked = self._own[name].request.model_copy(update={"request_mark": mark})
                copies[self.add(marked, on_replica=False).id] = name
            self._live.send(request, [(probe_files.MARK_HEADER, mark)])
            found = self.new_snapshots(list(copies), timeout, limit)
        finally:
            self._retire(*copies)
        return found._replace(why_none={copies[name]: why for name, why in found.why_none.items()})

    def close(self) -> None:
        self._retire(*self._own)

    def _secret_cells(self) -> tuple[tuple[int, int], ...]:
        """Where the latest recording hid a cell of a row. A probe sees no column's name."""
        latest = self._localizer.latest if self._subject.scenario else None
        cells = {
            (len(row), index)
            for call in (latest.flow.recording.outgoing if latest else ())
            if isinstance(call, SqlCall)
            for row in call.rows
            for index, cell in enumerate(row)
            if cell == MARK
        }
        return tuple(sorted(cells)[:_MOST_CELLS])

    def _retire(self, *ids: str) -> None:
        live, redact = self._run.workspace, self._run.redactor.data
        gone = {probe_id: self._own.pop(probe_id) for probe_id in ids if probe_id in self._own}
        for workspace in {each.workspace for each in gone.values()}:
            here = [probe_id for probe_id, each in gone.items() if each.workspace == workspace]
            probe_files.remove_probes(workspace, here, strict=False)
            for probe_id in here:
                gone[probe_id].hold.close()
            # Only the run knows its requests' credentials, which may be held under any name.
            if workspace == live:
                rewrite_snapshots(workspace, here, redact)
            else:
                rewrite_snapshots(workspace, here, lambda data: redact(_from_replica(data)), live)


def _from_replica(snapshot: dict[str, Any]) -> dict[str, Any]:
    """So that nobody takes its values for the live service's."""
    return {**snapshot, "host": "replica"}
