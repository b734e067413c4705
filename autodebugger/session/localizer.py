"""Fault localization in a session: the recordings, the trial pool, and the facts made of them."""

import math
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from threading import RLock

from autodebugger.journal.facts import Link, Ranking, Suspect
from autodebugger.localize.baseline import Survey, contrast
from autodebugger.localize.localization import Localization
from autodebugger.localize.origin import Step
from autodebugger.localize.ranking import Evidence
from autodebugger.localize.statements import Code, Place
from autodebugger.localize.word_match import likely_files
from autodebugger.problem.exchange import Request, Response, Scenario
from autodebugger.problem.recording import Recording
from autodebugger.replica.reproduction import Baseline
from autodebugger.replica.trial_pool import TrialPool
from autodebugger.replica.trials import Trial
from autodebugger.session import interference
from autodebugger.session.live import LiveService, spelled_out
from autodebugger.session.replicas import Replicas
from autodebugger.session.run import Run
from autodebugger.session.subject import Subject
from autodebugger.support import deadline
from autodebugger.support.errors import InputError, ReplicaError
from autodebugger.target.client import timed_out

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


class Localizer:
    """Records the failing request, live or on a replica, and keeps what is known of it."""

    def __init__(self, run: Run, subject: Subject, live: LiveService, replicas: Replicas) -> None:
        self._run, self._subject, self._live, self._replicas = run, subject, live, replicas
        self._known: ScenarioEvidence | None = None
        self._lock = RLock()
        self._pools = ExitStack()

    def close(self) -> None:
        self._pools.close()

    def known(self) -> ScenarioEvidence:
        """A new right answer keeps the live recording; anything else begins afresh."""
        scenario = self._subject.need_scenario()
        with self._lock:
            old = self._known
            if old is None or old.scenario != scenario:
                self._known = ScenarioEvidence(scenario)
                if old and old.lab:
                    self._pools.close()
                if old and old.live and old.scenario.repro == scenario.repro:
                    self._study_live(self._known, *old.live)
            assert self._known
            return self._known

    def record_live(self) -> Localization:
        held = self.known()
        if held.caught:
            held.study = held.caught
            return held.caught
        deadline.check()
        scenario = held.scenario
        self._live.need_runtime()
        response, recording = self._subject.need_target().record(
            partial(self._send_marked, scenario.repro),
            self._files_that_run,
        )
        self._replicas.replaying.recorded(response, recording)
        study = self._study_live(held, response, recording)
        self._replicas.keep_calls(recording.outgoing)
        _disown(held)
        if timed_out(response) and response.ms <= (scenario.expect.ms or math.inf):
            where = f"; it is at {study.flow.place(len(recording) - 1)}" if len(recording) else ""
            raise self._live.hang_error(scenario.repro, response, where)
        return study

    def _study_live(
        self, held: ScenarioEvidence, response: Response, recording: Recording
    ) -> Localization:
        held.live = response, recording
        held.study = Localization(
            recording, Code(self._run.workspace.repo), response, held.scenario.expect
        )
        held.study.clues += held.clues
        held.live_exception, held.on_replica = held.study.symptom.exception, False
        return held.study

    def _files_that_run(self) -> list[str]:
        """In a large service, a replica shows which files are worth recording."""
        scenario = self._subject.need_scenario()
        self._run.say(
            "The service has loaded much code, so a replica is asked which files the request runs."
        )
        try:
            with deadline.within(deadline.left() * _SIDE_SHARE):
                return TrialPool.scout(self._replicas.snapshot(), (*scenario.setup, scenario.repro))
        except (ReplicaError, deadline.OutOfTime):
            self._run.say(
                "No replica could tell, so the files that use the request's words are recorded."
            )
            return likely_files(self._run.workspace.repo, scenario.repro)

    def pool(self) -> TrialPool:
        """Raises `ReplicaError` unless a replica shows the symptom."""
        held = self.known()
        if held.no_trials:
            raise ReplicaError(held.no_trials)
        with self._lock:
            if held.lab is None:
                live = held.live[0] if held.live else None
                baseline = self._replicas.reproduce(live, held.live_exception)
                if live and baseline.confirmed and self._record_passing(held.scenario, baseline):
                    baseline = self._replicas.reproduce(live, held.live_exception)
                if not baseline.confirmed:
                    _disown(held, baseline)
                    raise ReplicaError(baseline.detail)
                held.lab = self._pools.enter_context(
                    TrialPool.open(
                        baseline.blueprint, held.scenario, [baseline.repro, *baseline.passing]
                    )
                )
                if held.lab.cold:
                    self._run.say(
                        f"Each trial restarts the replica, which is slow: {held.lab.cold}",
                        warning=True,
                    )
            return held.lab

    def _record_passing(self, scenario: Scenario, baseline: Baseline) -> bool:
        """A passing request that calls an upstream is of use only if the live service has it."""
        recorded = False
        for check, answer in zip(scenario.passing, baseline.passing, strict=True):
            request = check.request
            if not (answer.diverged and self._live.is_unsent(request)):
                continue
            question = (
                f"The passing request {spelled_out(request)} diverged: it {answer.diverged}. "
                "Send it to the live service once, to record that call?"
            )
            if self._run.approve("new_request", question):
                send = partial(self._send_marked, request)
                got = self._subject.need_target().record(send, self._files_that_run)
                self._replicas.replaying.add(request, *got)
                recorded = True
        return recorded

    def _send_marked(self, request: Request, mark: tuple[str, str]) -> Response:
        return self._live.send(request, [mark], may_hang=True)

    def record_on_replica(self) -> Localization:
        """The import, the setup and the repro in one recording, set against passing requests."""
        held, bench = self.known(), self.pool()
        try:
            recording = bench.record(Trial(bench.failing))
        except ReplicaError as error:
            if held.study is None:
                raise
            self._run.say(f"{error} The live recording stands.", warning=True)
            held.on_replica = True
            return held.study
        held.study = Localization(
            recording, Code(bench.blueprint.tree), bench.answer, held.scenario.expect
        )
        # A run on failing tests has no service to start unrecorded.
        _disown(held, None if self._replicas.substitute else self._replicas.reproduce())
        held.study.clues += held.clues
        held.on_replica = True
        with suppress(deadline.OutOfTime):
            around = self.survey()
            with deadline.within(deadline.left() * _SIDE_SHARE):
                contrast(bench, held.study, around)
        return held.study

    def localization(self) -> Localization:
        """The latest recording. With none yet, one is made on a replica."""
        return self.known().study or self.record_on_replica()

    def replica_localization(self) -> Localization:
        """The one that trials go by: a replica's recording counts evaluations as they do."""
        return self.localization() if self.known().on_replica else self.record_on_replica()

    def survey(self) -> Survey:
        held = self.known()
        held.survey = held.survey or Survey.take(self.pool())
        return held.survey


def _disown(held: ScenarioEvidence, baseline: Baseline | None = None) -> None:
    """Drop a recording whose failure our own rewriting caused, and raise to say so."""
    try:
        if held.study:
            interference.check(held.study, (*held.scenario.setup, held.scenario.repro), baseline)
    except interference.InterferenceError:
        held.live = held.study = None
        raise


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
