"""What a run's tools share of the evidence: its lab, its study, and the facts made of them."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from threading import RLock

from autodebugger.journal.facts import Link, Ranking, Suspect
from autodebugger.localize.baseline import Survey, contrast
from autodebugger.localize.localization import Localization
from autodebugger.localize.origin import Step
from autodebugger.localize.ranking import Evidence
from autodebugger.localize.statements import Code, Place
from autodebugger.localize.word_match import likely_files
from autodebugger.problem.exchange import Response, Scenario
from autodebugger.problem.recording import Recording
from autodebugger.replica.reproduction import Baseline
from autodebugger.replica.trial_pool import TrialPool
from autodebugger.replica.trials import Trial
from autodebugger.session import interference
from autodebugger.session.live import hang_error, need_runtime, send_live
from autodebugger.session.referee import referee_of
from autodebugger.session.replicas import blueprint, reproduce_on_replica
from autodebugger.session.run import Run, per_run
from autodebugger.support import deadline
from autodebugger.support.errors import InputError, ReplicaError
from autodebugger.target.client import timed_out
from autodebugger.target.runtime_commands import record

SUSPECTS_KEPT = 30
_SIDE_SHARE = 1 / 3
"""Of the time that is left, the most for a step that the investigation can do without."""


@dataclass
class ScenarioEvidence:
    """Of one scenario."""

    scenario: Scenario
    live: tuple[Response, Recording] | None = None
    live_exception: str = ""
    study: Localization | None = None
    on_replica: bool = False
    """Whether a replica has been asked for its recording since the live one was made."""
    lab: TrialPool | None = None
    survey: Survey | None = None
    caught: Localization | None = None
    """A live failure of an intermittent fault, which the next request may not show."""
    clues: list[Evidence] = field(default_factory=list)
    """From outside the recording, such as repeats or a working instance. Every study gets them."""
    no_trials: str = ""
    """Why trials would mislead, as for a fault that comes by chance."""


@dataclass
class _Shelf:
    lock: RLock = field(default_factory=RLock)
    evidence: ScenarioEvidence | None = None


@per_run
def _shelf(run: Run) -> Iterator[_Shelf]:
    yield _Shelf()


@per_run
def _labs(run: Run) -> Iterator[ExitStack]:
    """Made after the copy, so that its replicas end before the copy goes."""
    with ExitStack() as labs:
        yield labs


def evidence(run: Run) -> ScenarioEvidence:
    """A new right answer keeps the live recording; anything else begins afresh."""
    scenario, shelf = run.need_scenario(), _shelf(run)
    with shelf.lock:
        old = shelf.evidence
        if old is None or old.scenario != scenario:
            shelf.evidence = ScenarioEvidence(scenario)
            if old and old.lab:
                _labs(run).close()
            if old and old.live and old.scenario.repro == scenario.repro:
                _study_live(run, shelf.evidence, *old.live)
        assert shelf.evidence
        return shelf.evidence


def record_live(run: Run) -> Localization:
    held = evidence(run)
    if held.caught:
        held.study = held.caught
        return held.caught
    deadline.check()
    scenario, service = held.scenario, need_runtime(run)
    response, recording = record(
        run.workspace,
        service.workers,
        lambda mark: send_live(run, scenario.repro, [mark], may_hang=True),
        lambda: _files_that_run(run),
    )
    study = _study_live(run, held, response, recording)
    _disown(held)
    if timed_out(response) and response.ms <= (scenario.expect.ms or math.inf):
        where = f"; it is at {study.flow.place(len(recording) - 1)}" if len(recording) else ""
        raise hang_error(run, scenario.repro, response, where)
    return study


def _study_live(
    run: Run, held: ScenarioEvidence, response: Response, recording: Recording
) -> Localization:
    held.live = response, recording
    held.study = Localization(recording, Code(run.workspace.repo), response, held.scenario.expect)
    held.study.clues += held.clues
    held.live_exception, held.on_replica = held.study.symptom.exception, False
    return held.study


def _disown(held: ScenarioEvidence, baseline: Baseline | None = None) -> None:
    """Drop a recording whose failure our own rewriting caused, and raise to say so."""
    try:
        if held.study:
            interference.check(held.study, (*held.scenario.setup, held.scenario.repro), baseline)
    except interference.InterferenceError:
        held.live = held.study = None
        raise


def _files_that_run(run: Run) -> list[str]:
    """In a large service, a replica shows which files are worth recording."""
    scenario = run.need_scenario()
    run.say("The service has loaded much code, so a replica is asked which files the request runs.")
    try:
        with deadline.within(deadline.left() * _SIDE_SHARE):
            return TrialPool.scout(blueprint(run), (*scenario.setup, scenario.repro))
    except (ReplicaError, deadline.OutOfTime):
        run.say("No replica could tell, so the files that use the request's words are recorded.")
        return likely_files(run.workspace.repo, scenario.repro)


def lab(run: Run) -> TrialPool:
    """Raises `ReplicaError` unless a replica shows the symptom."""
    held = evidence(run)
    if held.no_trials:
        raise ReplicaError(held.no_trials)
    with _shelf(run).lock:
        if held.lab is None:
            baseline = reproduce_on_replica(
                run, held.live[0] if held.live else None, held.live_exception
            )
            if not baseline.confirmed:
                _disown(held, baseline)
                raise ReplicaError(baseline.detail)
            held.lab = _labs(run).enter_context(
                TrialPool.open(
                    baseline.blueprint, held.scenario, [baseline.repro, *baseline.passing]
                )
            )
            if held.lab.cold:
                run.say(
                    f"Each trial restarts the replica, which is slow: {held.lab.cold}", warning=True
                )
        return held.lab


def record_on_replica(run: Run) -> Localization:
    """The import, the setup and the repro in one recording, set against passing requests."""
    held, bench = evidence(run), lab(run)
    try:
        recording = bench.record(Trial(bench.failing))
    except ReplicaError as error:
        if held.study is None:
            raise
        run.say(f"{error} The live recording stands.", warning=True)
        held.on_replica = True
        return held.study
    held.study = Localization(
        recording, Code(bench.blueprint.tree), bench.answer, held.scenario.expect
    )
    # A run on failing tests has no service to start unrecorded.
    _disown(held, None if referee_of(run) else reproduce_on_replica(run, None))
    held.study.clues += held.clues
    held.on_replica = True
    with suppress(deadline.OutOfTime):
        around = survey(run)
        with deadline.within(deadline.left() * _SIDE_SHARE):
            contrast(bench, held.study, around)
    return held.study


def study(run: Run) -> Localization:
    """The latest recording. With none yet, one is made on a replica."""
    return evidence(run).study or record_on_replica(run)


def replica_study(run: Run) -> Localization:
    """The study that trials go by: a replica's recording counts evaluations as they do."""
    return study(run) if evidence(run).on_replica else record_on_replica(run)


def survey(run: Run) -> Survey:
    held = evidence(run)
    held.survey = held.survey or Survey.take(lab(run))
    return held.survey


def statement_at(found: Localization, file: str, line: int) -> Place:
    """The recorded statement that holds a line. `file` may be a unique suffix."""
    ran = list(found.observed.statements)
    files = sorted({p.file for p in ran if f"/{p.file}".endswith(f"/{file.removeprefix('./')}")})
    if len(files) != 1:
        known = ", ".join(files or sorted({place.file for place in ran})[:20])
        raise InputError(
            f"{file} names no one file that the request ran.", f"Name one of: {known}."
        )
    statement = found.code.statement(Place(files[0], line))
    if statement is None or statement.place not in ran:
        nearest = min((p for p in ran if p.file == files[0]), key=lambda p: abs(p.line - line))
        raise InputError(f"The request did not run {files[0]}:{line}.", f"It did run {nearest}.")
    return statement.place


def publish_ranking(
    run: Run, found: Localization, parents: Iterable[str] = ()
) -> tuple[Suspect, ...]:
    suspects = tuple(
        Suspect(
            file=suspect.place.file,
            function=found.function_at(suspect.place),
            line=suspect.place.line,
            score=round(suspect.score, 3),
            source=found.code.line(suspect.place),
            reasons=suspect.reasons,
        )
        for suspect in found.suspects()[:SUSPECTS_KEPT]
    )
    run.record(Ranking(suspects=suspects), parents)
    return suspects


def links(steps: Iterable[Step]) -> tuple[Link, ...]:
    return tuple(
        Link(
            file=step.place.file,
            line=step.place.line,
            **{k: v for k, v in vars(step).items() if k != "place"},
        )
        for step in steps
    )
