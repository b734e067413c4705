"""Whether a replica is slow as the live service is: by the same repeated calls, or by the clock."""

from collections import Counter
from dataclasses import replace

from autodebugger.journal.facts import Reproduction
from autodebugger.localize import calls
from autodebugger.problem.exchange import Request
from autodebugger.problem.recording import Recording
from autodebugger.replica.trials import ForkServer, Trial
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.stores import why_it_may_differ
from autodebugger.support import deadline
from autodebugger.support.errors import ReplicaError

_REPEATED = 10
_LEAST_SHARE = 0.25
"""Of the live request's time, for repeated calls to stand for it. Their wait alone is counted."""


def reproduce_slowness(session: DebugSession, parent: str) -> None:
    """Journal what a replica shows. The diagnosis keeps half of the time, and needs no replica."""
    try:
        with deadline.within(deadline.left() / 2):
            shown = _on_replica(session)
    except ReplicaError as error:
        shown = Reproduction(status="skipped", detail=str(error))
    except deadline.OutOfTime:
        detail = "The budget ran out before a replica answered; --budget gives more."
        shown = Reproduction(status="skipped", detail=detail)
    session.run.record(shown, [parent])


def _on_replica(session: DebugSession) -> Reproduction:
    live, scenario = session.localizer.localization(), session.need_scenario()
    snapshot, limit = session.replicas.snapshot(), scenario.expect.ms or 0
    repeated, seconds = _repeated(live.flow.recording)
    # A count holds on any machine, while a copy answers sooner than the live server.
    counting = 1000 * seconds >= _LEAST_SHARE * live.response.ms > 0
    requests = (*scenario.setup, scenario.repro)
    trial = Trial(requests, seconds=session.run.settings.request_timeout)
    # Only the clock minds what a service loads on first use. Calls need no function recorded.
    warm_up = (Request("GET", "/"), *(() if counting else requests))
    with ForkServer.start(snapshot, warm_up) as server:
        outcome = server.run(replace(trial, record={}, outline=True) if counting else trial)
    answer = outcome.answers[-1]
    if answer.diverged or answer.status != live.response.status:
        shows, did = False, f"answers {answer}, but the live service answers {live.response}"
    elif counting and outcome.recording is not None:
        (((place, noun), count),) = repeated.most_common(1)
        made = _repeated(outcome.recording)[0][place, noun]
        shows = made >= count
        like = "as the live service does" if shows else f"but the live service makes {count:,}"
        did = f"makes {made:,} {noun} from {place}, {like}"
    else:
        shows = answer.ms > limit
        did = (
            f"answers in {answer.ms:.0f} ms, which is {'over' if shows else 'within'} {limit:g} ms"
        )
    detail, copies = f"The unpatched replica {did}.", snapshot.origin.copies
    if shows:
        return Reproduction(status="confirmed", detail=detail)
    detail = str(copies.missed or f"{detail} {why_it_may_differ(copies)}".strip())
    return Reproduction(status="failed", detail=detail)


def _repeated(recording: Recording) -> tuple[Counter[tuple[str, str]], float]:
    """The number of repeated calls by their line and their noun, and the seconds of them all."""
    counts, seconds = Counter[tuple[str, str]](), 0.0
    for group in calls.folded(calls.calls_of_request(recording)):
        if len(group) >= _REPEATED and (first := group[0]).file:
            noun = calls.noun(calls.kind_of(first), len(group))
            counts[f"{first.file}:{first.line}", noun] += len(group)
            seconds += sum(call.seconds for call in group)
    return counts, seconds
