"""The investigation with no model: reproduce, record, rank, probe, search, verify."""

import random
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from autodebugger.diagnose.diagnosis import Diagnosis
from autodebugger.diagnose.mechanism import crash_in_values, line_in_values, values_behind
from autodebugger.investigation import diagnoses, place_hypotheses
from autodebugger.investigation.oracle import shows_symptom
from autodebugger.investigation.place_hypotheses import at_places, pointed_to, probe, propose_first
from autodebugger.investigation.protocol import beliefs, gates, stuck
from autodebugger.investigation.protocol.patching import put_to_test
from autodebugger.journal.facts import Link, Message
from autodebugger.journal.facts.protocol import Seeded
from autodebugger.journal.hypothesis_state import MOST_UNDER_TEST, Examination, TrackedHypothesis
from autodebugger.journal.log import facts, latest
from autodebugger.localize.statements import Place
from autodebugger.problem.statement import Problem
from autodebugger.repair.cause import cause_of
from autodebugger.session import localizer
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.search import Searched
from autodebugger.support import deadline
from autodebugger.support.controls import Control
from autodebugger.support.errors import RefusedError, ReplicaError
from autodebugger.support.plaintext import one_line
from autodebugger.tools.dispatch import Answer, call
from autodebugger.tools.experiments import shrink_request
from autodebugger.tools.patches import search_patches
from autodebugger.tools.recording import Recorded, record_request

_OUTDONE = 0.05
_JITTER = 0.5
"""A seed changes the strength of each piece of evidence by up to this share."""


def investigate(
    session: DebugSession,
    problem: Problem,
    budget: float,
    *,
    live: bool = True,
    symptoms: Sequence[str] = (),
    repair: bool = True,
) -> None:
    """All that it finds is journalled as facts. Only a verification runs past `budget` seconds.

    The service is sent the request once, and unless `live`, not at all. The request is an instance
    of the noted `symptoms`. Unless `repair`, it stops at the cause.
    """
    seconds = min(budget, deadline.left()) * (1 - deadline.CLOSING_SHARE)
    with deadline.within(seconds):
        _Playbook(session, problem, seconds, symptoms, repair).play(live)


class _Playbook:
    def __init__(
        self,
        session: DebugSession,
        problem: Problem,
        budget: float,
        symptoms: Sequence[str],
        repair: bool,
    ) -> None:
        self._session = session
        self._problem = problem
        self._budget = budget
        self._repairs = repair
        self._symptoms = (*beliefs.hypothesis_state(session.run).stated, *symptoms)
        self._probed: set[Place] = set()
        self._trials: dict[str, Examination | None] = {}
        """The test of the search's trials for each hypothesis, until it has been read."""
        self._first: list[str] = []
        self._recorded: Answer[Recorded] | None = None
        """The latest recording that shows the symptom."""
        self._has_proposed = False
        self._diagnosis: Diagnosis | None = None
        """The one that was last named the cause."""
        self._verified: set[str] = set()

    def play(self, live: bool) -> None:
        session = self._session
        try:
            self._play(live)
        except deadline.OutOfTime:
            session.run.say(
                f"The budget ran out before the search began; {Control.BUDGET} gives more.",
                warning=True,
            )
            if recorded := self._recorded:
                self._propose(recorded)
                self._explain_crash(recorded)

    def _play(self, live: bool) -> None:
        session = self._session
        unsent = session.live.is_unsent(session.need_scenario().repro)
        live = live and (unsent or session.localizer.is_pinned)
        run = session.run
        try:
            recorded = self._record("live" if live else "replica", run.journal.events[0].id)
        except ReplicaError as error:
            if live or unsent or latest(run.journal.events, Seeded):
                raise
            had = "The live service has had the request, and is not sent it again."
            run.say(f"{had} {error.problem} A new run records it anew.", warning=True)
            return
        for dropped in recorded.value.dropped:
            run.say(f"Not recorded: {dropped}.", warning=True)
        if not shows_symptom(session, self._problem.objective, recorded):
            return
        localization = session.localizer.localization()
        run.say(f"Symptom: {localization.symptom.summary}.")
        if behind := values_behind(localization):
            run.say(behind)
        if localization.about_time:
            self._propose(recorded)
            if not self._name_diagnosis(recorded):
                self._explain_time(recorded)
            elif session.replicas.is_judged_by_count:
                self._is_settled(recorded)
            return
        self._recorded = recorded
        try:
            if self._is_settled(recorded):
                return
            self._prepare_verifier()
            if live and session.diagnoser.try_suggested():
                localizer.publish_ranking(run, localization, [recorded.event])
                if self._is_settled(recorded):
                    return
            if live:
                recorded = self._recorded = self._record("replica", recorded.event)
                if self._is_settled(recorded):
                    return
        except ReplicaError as error:
            lacking = "With no replica that shows the bug, nothing can be tried."
            run.say(f"{lacking} {error.problem}", warning=True)
            self._propose(recorded)
            self._explain_crash(recorded)
            return
        session.localizer.contrast()  # A diagnosis that came to nothing has put it off.
        self._propose(recorded)
        if not self._repairs:
            self._explain_crash(recorded)
            return
        try:
            self._probe(self._under_test(), recorded)
            if session.localizer.pool().answer.crashed:
                shrunk = call(session, shrink_request, recorded.event).value
                if shrunk.shrank:
                    run.say(f"The smallest request that fails alike: {shrunk.request}")
            shown = self._repair(recorded) or self._explain_crash(recorded)
            if not shown and self._is_told_more():
                with deadline.lifted(), deadline.within(self._budget / 2):
                    self._repair(recorded)
        finally:
            session.playground.close()  # Whoever goes on from here expects a fresh replica.

    def _record(self, on: str, parent: str) -> Answer[Recorded]:
        return call(self._session, record_request, parent, on=on, suspect=[*self._problem.suspects])

    def _propose(self, recorded: Answer[Recorded]) -> None:
        session = self._session
        if self._has_proposed:
            return
        self._has_proposed = True
        if seeded := latest(session.run.journal.events, Seeded):
            dice = partial(random.Random(seeded.seed).uniform, 1 - _JITTER, 1 + _JITTER)
            session.localizer.localization().reweigh(dice)
        propose_first(session, recorded)
        self._first = [
            tracked.place for tracked in self._under_test() if tracked.origin == "memory"
        ]

    def _is_settled(self, recorded: Answer[Recorded]) -> bool:
        """Name the recording's diagnosis, and verify its repairs. Returns whether that is all."""
        session = self._session
        if not (first := self._name_diagnosis(recorded)):
            return False
        if first.needs_no_patch or not self._repairs:
            return True
        for diagnosis in (each for each in session.diagnoser.diagnoses() if each.repairs):
            self._prepare_verifier()
            for patch in session.diagnoser.patches_of(diagnosis):
                if patch not in self._verified:
                    tracked = pointed_to(session, diagnosis.place, recorded.event)
                    if self._passes(patch, tracked, diagnosis.summary, recorded.event):
                        self._outdo_the_rest(recorded.event)
                        return True
                    deadline.check()
        return False

    def _prepare_verifier(self) -> None:
        """Its replica then starts beside that of the trials. Raises `ReplicaError` as they do."""
        if self._repairs:
            if not self._session.replicas.is_judged_by_count:
                self._session.localizer.reproduce()
            self._session.patches.problem().prepare()

    def _name_diagnosis(self, recorded: Answer[Recorded]) -> Diagnosis | None:
        """The strongest becomes the root cause at once, since it needs no patch to stand."""
        session, known = self._session, self._diagnosis
        first = next(iter(session.diagnoser.diagnoses()), None)
        if first is None or (known and (known.kind, known.place) == (first.kind, first.place)):
            return first
        self._propose(recorded)
        tracked = pointed_to(session, first.place, recorded.event)
        diagnoses.is_borne_out(session, tracked, self._symptoms, recorded.event)
        if self._conclude(tracked, first.summary):
            self._diagnosis = first
        return first

    def _under_test(self) -> list[TrackedHypothesis]:
        return [*at_places(beliefs.hypothesis_state(self._session.run).live).values()][
            :MOST_UNDER_TEST
        ]

    def _probe(self, hypotheses: Sequence[TrackedHypothesis], recorded: Answer[Recorded]) -> None:
        new = {place: h for place, h in at_places(hypotheses).items() if place not in self._probed}
        self._probed |= new.keys()
        with suppress(deadline.OutOfTime):
            probe(self._session, new, recorded.event)

    def _repair(self, recorded: Answer[Recorded]) -> bool:
        """Search and verify until a patch passes. Returns whether a cause was shown."""
        session, searched = self._session, None
        self._trials = {
            tracked.id: place_hypotheses.plan_trials(session, tracked)
            for tracked in self._under_test()
        }
        overran = False
        while left := deadline.left():
            seconds = round(min(left + 0.1, 3600), 1)
            try:
                searched = call(
                    session, search_patches, recorded.event, seconds=seconds, first=self._first
                )
            except deadline.OutOfTime:
                break
            found = searched.value
            session.run.say(
                f"{found.trials:,} trials on replicas. Patches to verify: {len(found.patches)}."
            )
            for number, patch in enumerate(found.patches):
                tracked = self._pointed_to(Place(patch.file, patch.line), searched)
                if not number and not session.need_scenario().repro.may_change_data:
                    self._probe([tracked], recorded)
                edit = cause_of(session.patches.get(patch.patch).patch, (), None).summary
                why, known = self._placed(tracked, self._seen(tracked, edit)), self._diagnosis
                if known and Place(patch.file, patch.line) in (known.place, *known.also):
                    why = known.mechanism
                if self._passes(patch.patch, tracked, why, searched.event):
                    # A patch that only removes code confirms no cause, but the recording may.
                    self._weigh_the_rest(searched, found_cause=self._explain_crash(recorded))
                    return True
                if overran := not deadline.left():
                    break
            # What the search has yet to try is less likely than the guesses that it has found.
            only_guesses = found.withheld and found.withheld.kind != "switches_off"
            if found.exhausted or only_guesses or not found.patches:
                break
        if searched is None or not (searched.value.exhausted or deadline.left()):
            session.run.say(
                f"The budget ran out before the search did; {Control.BUDGET} gives more.",
                warning=True,
            )
        if searched is None:
            return False
        # To repeat an experiment is a verification too, and only one may end past the deadline.
        shown = self._withhold(searched) or (not overran and self._repeat_experiment(searched))
        self._weigh_the_rest(searched, found_cause=shown)
        return shown

    def _repeat_experiment(self, searched: Answer[Searched]) -> bool:
        """Repeat the best of the search's experiments. Returns whether it shows a cause."""
        session = self._session
        changes = {Place(each.file, each.line): each.change for each in searched.value.experiments}
        if not changes:
            return False
        if self._are_in_several_functions(changes):
            listed = "; ".join(f"{change} at {place}" for place, change in changes.items())
            session.run.say(
                "Changes in several functions each make the symptom go on a replica, so they do "
                f"not show where the fault is: {listed}."
            )
            return False
        place, change = next(iter(changes.items()))
        tracked = self._pointed_to(place, searched)
        with deadline.lifted():
            helps = place_hypotheses.reproduced(
                session, tracked, change, self._symptoms, searched.event
            )
        if not helps or self._diagnosis:
            return False
        why = self._seen(tracked, f"On a replica, {change} makes the symptom go.")
        return self._conclude(tracked, self._placed(tracked, why))

    def _are_in_several_functions(self, places: Iterable[Place]) -> bool:
        """A change before or after a fault can make up for it, so such places single none out."""
        localization = self._session.localizer.localization()
        return len({(place.file, localization.function_at(place)) for place in places}) > 1

    def _withhold(self, searched: Answer[Searched]) -> bool:
        """Journal the search's guesses. Returns whether they show a cause all the same."""
        session, withheld = self._session, searched.value.withheld
        if withheld is None:
            return False
        session.run.record(withheld, [searched.event])
        places = [Place(each.file, each.line) for each in withheld.patches]
        if self._diagnosis or withheld.kind != "disputed" or self._are_in_several_functions(places):
            return False
        tracked = self._pointed_to(places[0], searched)
        why = self._seen(tracked, "On a replica, an edit there makes the symptom go.")
        passes = place_hypotheses.edits_pass(session, tracked, self._symptoms, searched.event)
        return passes and self._conclude(tracked, self._placed(tracked, why))

    def _seen(self, tracked: TrackedHypothesis, shown: str) -> str:
        """What the recording saw at a hypothesis's line, and then what a change there has shown."""
        localization = self._session.localizer.localization()
        values = line_in_values(localization, Place(tracked.file, tracked.line))
        return " ".join(filter(None, (values, crash_in_values(localization), shown)))

    def _pointed_to(self, place: Place, searched: Answer[Searched]) -> TrackedHypothesis:
        tracked = pointed_to(self._session, place, searched.event)
        if planned := self._trials.get(tracked.id):
            place_hypotheses.read_trials(self._session, planned, searched.event)
        self._trials[tracked.id] = None
        return beliefs.tracked(self._session.run, tracked.id)

    @deadline.lifted()
    def _passes(self, patch: str, tracked: TrackedHypothesis, why: str, parent: str) -> bool:
        session, place = self._session, Place(tracked.file, tracked.line)
        run = session.run
        self._verified.add(patch)
        try:
            trial = put_to_test(
                session,
                patch,
                hypothesis=tracked.id,
                summary=why,
                chain=localizer.links(session.localizer.localization().chain_from(place)),
                symptoms=self._symptoms,
                parents=[parent],
            )
        except RefusedError as refusal:
            run.say(refusal.problem)
            return False
        for advice in trial.advice:
            run.say(advice, warning=True)
        if trial.outcome == "rejected":
            run.say(f"The patch at {place} fails. {trial.reason}")
        return trial.outcome != "rejected"

    def _weigh_the_rest(self, searched: Answer[Searched], *, found_cause: bool) -> None:
        session = self._session
        for tracked in at_places(beliefs.hypothesis_state(session.run).live).values():
            if tracked.id not in self._trials:
                self._trials[tracked.id] = place_hypotheses.plan_trials(session, tracked)
            if planned := self._trials[tracked.id]:
                place_hypotheses.read_trials(session, planned, searched.event)
        if found_cause:
            self._outdo_the_rest(searched.event)

    def _outdo_the_rest(self, result: str) -> None:
        session = self._session
        for tracked in at_places(beliefs.hypothesis_state(session.run).live).values():
            left = 0 if tracked.origin == "memory" else _OUTDONE
            if tracked.belief > left:
                why = "A change at another place accounts for the symptom better."
                beliefs.revise(session, tracked.id, left, why, [result])

    def _explain_crash(self, recorded: Answer[Recorded]) -> bool:
        """Lacking an experiment, a recording that leads from a suspect to a crash explains it."""
        session = self._session
        if self._diagnosis or (
            (cause := beliefs.hypothesis_state(session.run).cause) and cause.file
        ):
            return True
        live = at_places(beliefs.hypothesis_state(session.run).live)
        places = (Place(suspect.file, suspect.line) for suspect in recorded.value.suspects)
        place = next((place for place in places if place in live), None)
        localization = session.localizer.localization()
        if place is None:
            return False
        if lead := localization.leads.get(place):
            shown = f"As recorded {self._where}, {lead.reason.rstrip('.')}."
        elif localization.crashed_at and not localization.flow.recording.cut_short:
            shown = self._seen(
                live[place], f"The recording {self._where} leads from there to the exception."
            )
        else:
            return False
        supported = place_hypotheses.recorded(session, live[place], self._symptoms, recorded.event)
        return supported and self._conclude(live[place], self._placed(live[place], shown))

    @property
    def _where(self) -> str:
        return "in the live service" if self._session.localizer.latest_is_live else "on a replica"

    def _explain_time(self, recorded: Answer[Recorded]) -> None:
        session, suspects = self._session, recorded.value.suspects
        localization = session.localizer.localization()
        for suspect in suspects[:1] if localization.symptom.traceback or localization.leads else ():
            tracked = pointed_to(session, Place(suspect.file, suspect.line), recorded.event)
            slow = (f"{s.file}:{s.line}: {s.reasons[0]}." for s in suspects[:2] if s.score > 0.6)
            why = " ".join(slow) or f"The time was measured {self._where}."
            if place_hypotheses.recorded(session, tracked, self._symptoms, recorded.event):
                self._conclude(tracked, self._placed(tracked, why), recorded.value.chain)
                with suppress(RefusedError):
                    gates.skip_reproduction(
                        session.run, "A replica does not have the live service's load."
                    )

    def _is_told_more(self) -> bool:
        """When stuck, the user may name code to suspect. The search then gets more time for it."""
        session, before = self._session, len(self._session.run.journal.events)
        stuck.review(session)
        told = [
            (e, m)
            for e, m in facts(session.run.journal.events[before:], Message)
            if m.role == "user"
        ]
        localization = session.localizer.localization()
        known = len(localization.evidence)
        words = {word for _, said in told for word in re.findall(r"\w+(?:\.\w+)*", said.text)}
        if not [word for word in sorted(words) if localization.suspect(word)]:
            return False
        localizer.publish_ranking(session.run, localization, [event.id for event, _ in told])
        self._first = [str(each.place) for each in localization.evidence[known:]]
        return True

    def _conclude(self, tracked: TrackedHypothesis, why: str, chain: Sequence[Link] = ()) -> bool:
        session, place = self._session, Place(tracked.file, tracked.line)
        chain = chain or localizer.links(session.localizer.localization().chain_from(place))
        try:
            gates.conclude(session.run, tracked.id, why, chain=chain)
        except RefusedError as refusal:
            session.run.say(refusal.problem, warning=True)
            return False
        return True

    def _placed(self, tracked: TrackedHypothesis, why: str) -> str:
        """With its function and line. A diagnosis's mechanism needs neither."""
        place = Place(tracked.file, tracked.line)
        localization = self._session.localizer.localization()
        if localization.symptom.dependency and not (self._diagnosis or place in localization.leads):
            why += (
                f" The exception is raised in a dependency, at {localization.symptom.dependency}."
                " The fault is there or in what it is given, and a dependency is never patched."
            )
        source = one_line(localization.code.line(place), 80)
        return f"In {localization.function_at(place)}, `{source}`. {why}"
