"""A run's replicas: the copy that they start from, and the reproduction on it."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from threading import Lock

from autodebugger.journal.facts import Reproduction
from autodebugger.journal.facts.changes import Repeated
from autodebugger.journal.log import latest
from autodebugger.problem.exchange import Request, Response, Scenario
from autodebugger.replica import Allowance, TreeSnapshot, confinement, gaps
from autodebugger.replica.reproduction import Baseline, Start, choose, try_starts
from autodebugger.session.referee import referee_of
from autodebugger.session.run import Run, per_run
from autodebugger.support.errors import AutoDebuggerError, ReplicaError
from autodebugger.verify.intermittent import once_it_fails


def keep_data(run: Run) -> None:
    """Copy the service's data now, before a request of ours changes it."""
    # A diagnosis needs no replica, so a failure waits until somebody asks for one.
    with suppress(AutoDebuggerError):
        _copy(run)


@per_run
def _copy(run: Run) -> Iterator[TreeSnapshot | ReplicaError]:
    from autodebugger.session.live import live_service  # It calls `keep_data`.

    loan = Allowance.of(run.user.replica_env, run.user.replica_allow)
    run.redactor.learn(dict(loan.env))
    service = live_service(run)
    with ExitStack() as cleanup:
        copy: TreeSnapshot | ReplicaError
        try:
            copy = cleanup.enter_context(TreeSnapshot.take(service, run.settings, loan))
        except ReplicaError as error:
            copy = error  # A later copy would hold what our requests did.
        yield copy


@per_run
def _may_run(run: Run) -> Iterator[bool]:
    if open_ways := gaps():
        run.say(
            f"This system cannot keep a replica from {', '.join(open_ways)}. Python's audit hooks "
            "stop Python code, but not C extensions, such as database drivers, or other programs.",
            warning=True,
        )
    yield not open_ways or run.approve("unconfined", "Run changed code on a replica all the same?")


def blueprint(run: Run) -> TreeSnapshot:
    """The copy that this run's replicas start from."""
    referee = referee_of(run)
    copy = referee.blueprint if referee else _of_the_service(run)
    if isinstance(copy, ReplicaError):
        raise copy
    return copy


@per_run
def _of_the_service(run: Run) -> Iterator[TreeSnapshot | ReplicaError]:
    copy = _copy(run)
    if isinstance(copy, TreeSnapshot):
        copy, requests = cleared(run, copy), run.scenario.requests if run.scenario else ()
        try:
            copy = copy.kept_from_live_data([*requests, Request("GET", "/")])
        except ReplicaError as error:
            copy = error  # Another dry run would show the same.
    yield copy


def cleared(run: Run, copy: TreeSnapshot) -> TreeSnapshot:
    """`copy`, once the user knows what its replicas can reach, and agrees where that is needed."""
    if not _may_run(run):
        raise ReplicaError(
            "This system cannot confine a replica in full, so none was started.",
            "Allow one with --replica-unconfined, or use Linux 5.13 or newer with Landlock on.",
        )
    if linked := copy.contents.linked:
        more = f" and {len(linked) - 3} more" if len(linked) > 3 else ""
        run.say(f"Too large to copy, so read-only for replicas: {', '.join(linked[:3])}{more}.")
    ports = sorted({str(port) for _, port in copy.origin.loan.addresses})
    if ports and not confinement.can_supervise():
        run.say(
            f"The sandbox filters by port, so port {', '.join(ports)} is open on every host. "
            "Aim the replica at each scratch service with --replica-env.",
            warning=True,
        )
    return copy


@dataclass
class _Reproductions:
    """What is known so far. The problem may be set again, or its right answer given later."""

    lock: Lock = field(default_factory=Lock)
    starts: dict[tuple[Request, ...], list[Start] | ReplicaError] = field(default_factory=dict)
    live: dict[Request, Response] = field(default_factory=dict)
    """The live service's first answer to each request, which the copied data comes before."""
    exceptions: dict[Request, str] = field(default_factory=dict)
    baselines: dict[Scenario, Baseline] = field(default_factory=dict)


@per_run
def _reproductions(run: Run) -> Iterator[_Reproductions]:
    yield _Reproductions()


def keep_live_answer(run: Run, request: Request, response: Response) -> None:
    """Remember what the replica will have to match: the first answer that shows the symptom."""
    if run.scenario and request == run.scenario.repro:
        live, is_right = _reproductions(run).live, run.scenario.expect.met_by
        if is_right(live.setdefault(request, response)) and not is_right(response):
            live[request] = response


def reproduce_on_replica(run: Run, live: Response | None, exception: str = "") -> Baseline:
    """Play the run's scenario on an unpatched replica, once, and journal what that showed.

    `live` is the live service's answer, and `exception` the name of what it raised. While the
    live service has given none, the symptom is to miss the expectation. Raises `ReplicaError` if
    no replica starts.
    """
    scenario, known = run.need_scenario(), _reproductions(run)
    with known.lock:
        if live and scenario.repro not in known.exceptions:
            known.live[scenario.repro], known.exceptions[scenario.repro] = live, exception
        baseline = choose(
            _starts(run, scenario, known),
            scenario,
            known.live.get(scenario.repro),
            known.exceptions.get(scenario.repro, ""),
        )
        if scenario not in known.baselines or known.baselines[scenario].detail != baseline.detail:
            known.baselines[scenario] = baseline
            status = "confirmed" if baseline.confirmed else "failed"
            run.record(Reproduction(status=status, detail=baseline.detail))
        return known.baselines[scenario]


def _starts(run: Run, scenario: Scenario, known: _Reproductions) -> list[Start]:
    requests = scenario.requests
    if requests not in known.starts:
        try:
            starts = try_starts(blueprint(run), scenario)
            repeated = latest(run.journal.events, Repeated)
            if repeated and not repeated.replayable:
                starts = [once_it_fails(start, scenario, repeated) for start in starts]
            known.starts[requests] = starts
        except ReplicaError as error:
            known.starts[requests] = error
            run.record(Reproduction(status="skipped", detail=str(error)))
    played = known.starts[requests]
    if isinstance(played, ReplicaError):
        raise played
    return played
