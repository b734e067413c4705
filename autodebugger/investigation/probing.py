"""Probes at the best suspects, to see with the live service's own values that it gets there."""

from collections.abc import Iterable
from contextlib import suppress

from autodebugger.errors import AutoDebuggerError, InputError, RefusedError
from autodebugger.evidence.code import Place
from autodebugger.tools.dispatch import Answer, call
from autodebugger.tools.probes import Probe, remove_probe, set_probe
from autodebugger.tools.requests import send_request
from autodebugger.tools.run import Run
from autodebugger.tools.snapshots import get_snapshots

_WAIT_SECONDS = 1.0


def probe(run: Run, places: Iterable[Place], parent: str) -> dict[Place, str]:
    """Returns the event that holds each place's snapshot. A failure here ends no run."""
    probes: dict[Place, Answer[Probe]] = {}
    try:
        for place in places:
            with suppress(InputError):  # A probe cannot stand there.
                probes[place] = call(run, set_probe, parent, target=str(place), hit_limit=5)
        return _read(run, probes) if probes else {}
    except RefusedError:
        run.say("The request was not sent again, so the probes saw nothing.")
    except AutoDebuggerError as error:
        run.say(f"The probes saw nothing: {error}", warning=True)
    finally:
        for each in probes.values():
            with suppress(AutoDebuggerError):
                call(run, remove_probe, each.event, probe_id=each.value.id)
    return {}


def _read(run: Run, probes: dict[Place, Answer[Probe]]) -> dict[Place, str]:
    sent = call(run, send_request, *(each.event for each in probes.values()))
    seen = {}
    for place, each in probes.items():
        wanted = {"probe_ids": [each.value.id], "timeout": _WAIT_SECONDS, "limit": 1}
        got = call(run, get_snapshots, each.event, sent.event, **wanted)
        if got.value.snapshots:
            seen[place] = got.event
    return seen
