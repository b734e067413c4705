"""The checks that send requests to a patched replica: the repro, and the others."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import CheckResult
from autodebugger.problem.effects import Effect, listed
from autodebugger.problem.exchange import Passing, Request, Response, Scenario
from autodebugger.problem.noise import same_but_for_noise
from autodebugger.replica import Replica
from autodebugger.replica.instance import KilledError, keep_one_time
from autodebugger.replica.observation import Observation, observe, observe_all
from autodebugger.replica.reproduction import Baseline
from autodebugger.support.errors import ReplicaError
from autodebugger.support.plaintext import counted
from autodebugger.verify.verdict import CheckName, Doubt, DoubtKind
from autodebugger.verify.verifier import Verification, did_not_start

MAX_MUTATED = 100


def replay(baseline: Baseline, verification: Verification) -> CheckResult:
    patch = verification.patch
    try:
        started = baseline.snapshot.start(patch, runtime=False)
        verification.replica = replica = verification.cleanup.enter_context(started)
        return _replay(replica, baseline, verification.problem.scenario, patch, verification.doubts)
    except KilledError:
        raise
    except ReplicaError as error:
        return did_not_start(error)


def replay_on_head(baseline: Baseline, scenario: Scenario, patch: Patch) -> CheckResult:
    snapshot = baseline.snapshot.at_head()
    try:
        with snapshot.start(patch, runtime=False) as replica:
            return _replay(replica, baseline, scenario, patch, [])
    except ReplicaError as error:
        return did_not_start(error)


def _replay(
    replica: Replica, baseline: Baseline, scenario: Scenario, patch: Patch, doubts: list[Doubt]
) -> CheckResult:
    """Bring a patched replica that has just started to the live state, and send it the repro."""
    setup = observe_all(replica, scenario.setup, baseline.timeout)
    for request, now, before in zip(scenario.setup, setup, baseline.start.setup, strict=True):
        if call := now.response.diverged:
            doubts.append(_diverged(f"The setup request {request}", call))
        elif now.response.status != before.response.status and before.response.status < 400:
            return CheckName.REPLAY.failed(
                f"With the patch, the setup request {request} answers {now.response}, "
                f"not {before.response.status}.{now.evidence}"
            )
    seen = observe(replica, scenario.repro, baseline.timeout)
    notes = replica.notes()
    code = {
        c.path: c.after for c in patch.changes if c.path.endswith(".py") and c.after is not None
    }
    for path, source in code.items():
        if path in notes.loaded_original:
            return CheckName.REPLAY.failed(
                f"The replica ran {path} from the real repo, not from its patched copy."
            )
        if notes.loaded.get(path, _digest(source)) != _digest(source):
            return CheckName.REPLAY.failed(f"The replica ran a {path} that is not the patch's.")
    loaded = [f"{path} ({_digest(code[path])[:8]})" for path in code if path in notes.loaded]
    unused = ""
    if not loaded and len(code) == len(patch.changes):
        unused = f" The replica never loaded {', '.join(code)}, so the patch had no part in that."
    # The service's own calls at start-up were no obstacle to the reproduction.
    usual = {effect.what for effect in baseline.start.effects if effect.at_start}
    effects = [effect for each in (*setup, seen) for effect in each.response.effects]
    for call in effects:
        if call.at_start and call.unrecorded and call.what not in usual:
            doubts.append(_diverged("The patched service", call))
    # A client that is not replayed, such as gRPC's, meets the sandbox instead.
    for action, target in sorted(set(notes.refused) - baseline.start.refused):
        if action in ("connect to", "look up a host name at"):
            why = f"With the patch, the replica diverged: it tried to {action} {target}."
            doubts.append(Doubt(DoubtKind.DIVERGED, why))
    if seen.response.diverged:
        doubts.append(_diverged(f"With the patch, {scenario.repro}", seen.response.diverged))
        return CheckName.REPLAY.skipped(f"{doubts[-1].text} Its answer shows nothing.")
    missed = scenario.expect.missed_by(seen.response)
    if (
        not missed
        and scenario.expect.met_by(baseline.repro)
        and seen.response.same_as(baseline.repro)
    ):
        missed = "gave the same answer as before"
    if missed or unused:
        what = missed or f"answered {seen.response}"
        return CheckName.REPLAY.failed(
            f"With the patch, {scenario.repro} {what}.{unused}{_effects(seen)}{seen.evidence}"
        )
    proof = f"It loaded the patch's {', '.join(loaded)}."
    return CheckName.REPLAY.passed(
        f"Started cold, the patched replica answers {seen.response}. "
        + (proof if loaded else "The patch changes no Python that it could load.")
        + _effects(seen)
    )


def _diverged(who: str, call: Effect) -> Doubt:
    return Doubt(DoubtKind.DIVERGED, f"{who} diverged: it {call}.")


def _effects(seen: Observation) -> str:
    own = listed(effect for effect in seen.response.effects if not effect.at_start)
    said = (seen.wrote, own and f"With nothing leaving the replica, it {own}.")
    return "".join(f" {sentence}" for sentence in said if sentence)


def other_requests(baseline: Baseline, verification: Verification) -> CheckResult:
    """Send the passing and the mutated requests to the replica that the replay has left."""
    replica, patch = verification.replica, verification.patch
    assert replica
    scenario = verification.problem.scenario
    mutated = list(dict.fromkeys(verification.mutated))[:MAX_MUTATED]
    if not scenario.passing and not mutated:
        return CheckName.OTHER_REQUESTS.skipped("No passing request was given; --passing adds one.")
    given = [check.request for check in scenario.passing]
    answers = observe_all(replica, given, baseline.timeout)
    compared, unknown = [], []
    for check, old, now in zip(scenario.passing, baseline.passing, answers, strict=True):
        if call := now.response.diverged or old.diverged:
            unknown.append(_diverged(f"The passing request {check.request}", call))
        else:
            compared.append(_still_passes(check, old, now.response))
    verification.doubts += unknown
    faults, note, diverged = [], "", set[Request]()
    if not all(compared):
        faults = _changed_on_their_own(baseline, scenario, patch)
        note = " Times, generated ids and the repro's own effects were set aside."
    if not faults:
        faults = _new_crashes(replica, baseline, scenario, patch, mutated, diverged)
    if faults:
        return CheckName.OTHER_REQUESTS.failed("\n".join(faults[:3]))
    said = []
    if compared:
        said.append(f"The answers to {counted(len(compared), 'passing request')} are the same.")
    if judged := len(mutated) - len(diverged):
        said.append(f"No new crash or hang in {counted(judged, 'mutated request')}.")
    result = CheckName.OTHER_REQUESTS.passed if said else CheckName.OTHER_REQUESTS.skipped
    if diverged:
        said.append(f"{counted(len(diverged), 'mutated request')} diverged, which shows nothing.")
    return result(" ".join([*said, *(doubt.text for doubt in unknown)]) + note)


def _still_passes(check: Passing, before: Response, now: Response) -> bool:
    if check.expect.met_by(before):
        return check.expect.met_by(now) and now.same_as(before)
    return check.expect.met_by(now) or now.same_as(before)


def _changed_on_their_own(baseline: Baseline, scenario: Scenario, patch: Patch) -> list[str]:
    """Compare again without the repro, which may rightly change data now that it works.

    An unpatched replica answers just before the patched one, and another just after. What those
    two disagree on, such as a time, is not the patch's doing.
    """
    faults = []
    with ExitStack() as cleanup:
        replicas = _set_up(baseline, scenario, (None, patch, None), cleanup)
        keep_one_time(replicas)
        for check in scenario.passing:
            first, now, last = (observe(each, check.request, baseline.timeout) for each in replicas)
            before, after = first.response, now.response
            if before.diverged or _still_passes(check, before, after):
                continue
            # The same answer fails here only by missing what is expected of it, such as a time.
            if after.same_as(before) or not same_but_for_noise(before, after, last.response):
                faults.append(
                    f"{check.request} answered {before}, and with the patch answers {after}."
                    + now.evidence
                )
    return faults


def _new_crashes(
    replica: Replica,
    baseline: Baseline,
    scenario: Scenario,
    patch: Patch,
    mutated: Sequence[Request],
    diverged: set[Request],
) -> list[str]:
    """A mutated request has no known right answer, so only a crash or a hang that is new counts.

    Those that diverge are added to `diverged`.
    """
    crashed: dict[Request, Observation] = {}
    for request in mutated:
        seen = observe(replica, request, baseline.timeout)
        if seen.response.diverged:
            diverged.add(request)
        if seen.response.crashed:
            crashed[request] = seen
        if not seen.response.status:
            break  # It may be stuck, and the rest would be blamed.
    if not crashed:
        return []
    with ExitStack() as cleanup:
        # Both from the same state, or a crash that an earlier request prepared would look new.
        unpatched, patched = _set_up(baseline, scenario, (None, patch), cleanup)
        for request in (scenario.repro, *mutated[: mutated.index([*crashed][-1]) + 1]):
            before = unpatched.send(request, baseline.timeout)
            now = observe(patched, request, baseline.timeout)
            hangs = before.status and not now.response.status
            if request in crashed and (hangs or (now.response.crashed and not before.crashed)):
                return [
                    f"The mutated request {request} answered {before}, "
                    f"and with the patch answers {now.response}.{now.evidence}"
                ]
    return []


def _set_up(
    baseline: Baseline, scenario: Scenario, patches: Sequence[Patch | None], cleanup: ExitStack
) -> list[Replica]:
    def start(patch: Patch | None) -> Replica:
        replica = cleanup.enter_context(baseline.snapshot.start(patch, runtime=False))
        observe_all(replica, scenario.setup, baseline.timeout)
        return replica

    with ThreadPoolExecutor() as pool:
        return list(pool.map(start, patches))


def _digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()
