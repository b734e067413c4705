"""The playbook's tests of one place, on the search's trials and on the recording."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from autodebugger.investigation import confidence
from autodebugger.investigation.protocol import testing
from autodebugger.journal.facts.protocol import Check, PlannedTest, Prediction
from autodebugger.journal.hypothesis_state import Examination, TrackedHypothesis
from autodebugger.localize.experiments import Bench
from autodebugger.localize.statements import Place
from autodebugger.problem.differences import distance
from autodebugger.replica.trials import Trial
from autodebugger.session.debug_session import DebugSession
from autodebugger.tools.registry import Tool

_ENOUGH_TRIALS = 5
_HELPING = 2.0
_RECORDED = 25.0
"""The recording holds the way from the place to the symptom, so it confirms by itself."""


class TrialsAt(BaseModel):
    trials: int
    effect: Literal["helps", "none", "unknown"]
    summary: str


class Rerun(BaseModel):
    symptom: Literal["gone", "stays"]


class RecordedAt(BaseModel):
    leads_to_symptom: bool
    holds_the_time: bool


def trials_at(session: DebugSession, file: str, line: int) -> TrialsAt:
    """What the search's edits and experiments have done at a place."""
    place, study = Place(file, line), session.localizer.localization()
    searches = [e for e in session.run.journal.events if e.payload.get("tool") == "search_patches"]
    counts = ((e.payload.get("output") or {}).get("tried", {}) for e in searches)
    trials = max((tried.get(str(place), 0) for tried in counts), default=0)
    if helping := [c for c in study.clues if c.kind == "experiment" and c.place == place]:
        best = max(helping, key=lambda clue: clue.strength)
        return TrialsAt(trials=trials, effect="helps", summary=f"On a replica, {best.reason}.")
    if trials < _ENOUGH_TRIALS:
        return TrialsAt(trials=trials, effect="unknown", summary="Too little was tried there.")
    summary = f"None of {trials} edits and experiments there brings the answer closer."
    return TrialsAt(trials=trials, effect="none", summary=summary)


def repeat_experiment(session: DebugSession, file: str, line: int, change: str) -> Rerun:
    """Run one of the search's experiments again, by itself and with time to spare."""
    place, lab, study = (
        Place(file, line),
        session.localizer.pool(),
        session.localizer.localization(),
    )
    statement, crashed = study.code.statement(place), place in study.crashed_at
    assert statement
    bench = Bench(study.observed, statement, study.crash_operands(place))
    outcomes = lab.run_all(
        Trial(lab.failing, [each.switched], 2 + 10 * lab.seconds, chosen=chosen)
        for each in bench.every(crashed)
        if each.description == change
        for chosen in each.choices(crashed)
    )
    answers = (outcome.answers[-1] for outcome in outcomes if not outcome.invalid)
    gone = any(not a.crashed and not distance(a, lab.scenario.expect) for a in answers)
    return Rerun(symptom="gone" if gone else "stays")


def recorded_at(session: DebugSession, file: str, line: int) -> RecordedAt:
    """What the recording says of a place."""
    place, study = Place(file, line), session.localizer.localization()
    return RecordedAt(
        leads_to_symptom=any(step.place == place for step in study.chain_to_symptom()),
        holds_the_time=any(clue.kind == "time" and clue.place == place for clue in study.clues),
    )


def plan_trials(session: DebugSession, held: TrackedHypothesis) -> Examination:
    """Stated before the search, and read after it."""
    helps, none = (Check(path="effect", op="equals", value=v) for v in ("helps", "none"))
    test = PlannedTest(
        question=f"Does an edit or an experiment at {held.place} bring the answer closer?",
        tool=trials_at.__name__,
        arguments={"file": held.file, "line": held.line},
        predictions=[Prediction(hypothesis=held.id, if_true=helps, if_false=none)],
        weight=_HELPING,
        trial=True,
    )
    return testing.plan(session, test)


def read_trials(session: DebugSession, planned: Examination, search: str) -> None:
    if not planned.ran:
        testing.carry_out(session, planned, [search], Tool(trials_at, "Experiments"))


def reproduced(
    session: DebugSession,
    held: TrackedHypothesis,
    change: str,
    symptoms: Sequence[str],
    search: str,
) -> bool:
    gone = Check(path="symptom", op="equals", value="gone")
    test = PlannedTest(
        question=f"On a replica, does {change} at {held.place} make the symptom go?",
        tool=repeat_experiment.__name__,
        arguments={"file": held.file, "line": held.line, "change": change},
        predictions=[Prediction.that(held.id, gone, *symptoms)],
        reproduces=True,
        measured=confidence.EXPERIMENT,
    )
    return _supports(session, test, Tool(repeat_experiment, "Experiments"), search)


def recorded(
    session: DebugSession, held: TrackedHypothesis, symptoms: Sequence[str], recording: str
) -> bool:
    """Whether the recording shows the time being spent there, or the crash coming from it."""
    path, measured = "leads_to_symptom", confidence.PROBE
    question = f"Does the recording lead from {held.place} to the exception?"
    if session.localizer.localization().about_time:
        path, measured = "holds_the_time", confidence.MEASURED_TIME
        question = f"Does the request spend its time at {held.place}?"
    shown = Check(path=path, op="equals", value=True)
    test = PlannedTest(
        question=question,
        tool=recorded_at.__name__,
        arguments={"file": held.file, "line": held.line},
        predictions=[Prediction.that(held.id, shown, *symptoms)],
        weight=_RECORDED,
        decisive=False,
        measured=measured,
    )
    return _supports(session, test, Tool(recorded_at, "Recording"), recording)


def _supports(session: DebugSession, test: PlannedTest, tool: Tool, parent: str) -> bool:
    planned = testing.plan(session, test, [parent])
    done = planned if planned.ran else testing.carry_out(session, planned, tool=tool)
    return done.says(test.predictions[0].hypothesis) == "supports"
