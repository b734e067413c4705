"""The investigation with no model: reproduce, record, rank, probe, search, verify."""

import time
from collections.abc import Sequence

from autodebugger.errors import RefusedError, ReplicaError
from autodebugger.evidence.code import Place
from autodebugger.investigation import confidence
from autodebugger.investigation.asking import ask_what_is_wrong
from autodebugger.investigation.hypotheses import Hypotheses
from autodebugger.investigation.probing import probe
from autodebugger.investigation.problem import Problem
from autodebugger.journal.facts import Link, Reproduction, RootCause
from autodebugger.plaintext import one_line
from autodebugger.tools import evidence
from autodebugger.tools.dispatch import Answer, call
from autodebugger.tools.experiments import shrink_request
from autodebugger.tools.patches import verifier, verify_patch
from autodebugger.tools.recording import Recorded, record_request
from autodebugger.tools.requests import send_request
from autodebugger.tools.run import Run
from autodebugger.tools.search import Found, Searched, search_patches

_VERIFYING_SHARE = 0.1
"""Of the budget, what the search leaves for the verifier."""
_ENOUGH_TRIALS = 5


def investigate(run: Run, problem: Problem, budget: float) -> None:
    """All that it finds is journalled as facts. It stops searching after `budget` seconds."""
    _Playbook(run, problem, budget).play()


class _Playbook:
    def __init__(self, run: Run, problem: Problem, budget: float) -> None:
        self._run = run
        self._problem = problem
        self._deadline = time.monotonic() + budget * (1 - _VERIFYING_SHARE)
        self._hypotheses = Hypotheses(run)
        self._may_send = True

    def play(self) -> None:
        run, suspect = self._run, list(self._problem.suspects)
        started = run.journal.events[0].id
        try:
            recorded = call(run, record_request, started, suspect=suspect)
        except RefusedError:  # A run that is resumed has sent the request before.
            self._may_send = False
            recorded = call(run, record_request, started, on="replica", suspect=suspect)
        for dropped in recorded.value.dropped:
            run.say(f"Not recorded: {dropped}.", warning=True)
        if not self._shows_symptom(recorded):
            return
        study = evidence.study(run)
        run.say(f"Symptom: {study.symptom.summary}.")
        if study.about_time:
            self._explain_time(recorded)
            return
        try:
            if self._may_send:
                recorded = call(run, record_request, recorded.event, on="replica", suspect=suspect)
        except ReplicaError:
            run.say("With no replica that shows the bug, nothing can be tried.", warning=True)
            self._explain_crash(recorded, self._probe(recorded))
            return
        verifier(run).prepare()
        probed = self._probe(recorded)
        if evidence.lab(run).answer.crashed:
            shrunk = call(run, shrink_request, recorded.event).value
            if shrunk.shrank:
                run.say(f"The smallest request that fails alike: {shrunk.request}")
        if not self._repair(recorded):
            self._explain_crash(recorded, probed)

    def _shows_symptom(self, recorded: Answer[Recorded]) -> bool:
        run, shows = self._run, recorded.value.shows_symptom
        scenario, response = run.need_scenario(), evidence.study(run).response
        only_slow = scenario.expect.ms is not None and not response.crashed
        if shows and only_slow and not scenario.repro.may_change_data:
            # Recording takes time too, so the time that counts is a plain request's.
            shows = call(run, send_request, recorded.event).value.ms > (scenario.expect.ms or 0)
        if not shows and not scenario.expect.names_the_answer and self._problem.objective:
            shows = ask_what_is_wrong(run, response, recorded.event)
        if not shows:
            detail = f"{scenario.repro} answers {response}."
            if not scenario.expect.names_the_answer and scenario.expect.ms is None:
                detail += (
                    " If that is wrong, give the right answer with --expect-json or --expect-text."
                )
            run.record(Reproduction(status="not_reproduced", detail=detail), [recorded.event])
        return shows

    def _probe(self, recorded: Answer[Recorded]) -> dict[Place, str]:
        """Make the best suspects hypotheses, and probe those that run in the request."""
        places = []
        for suspect, chance in zip(recorded.value.suspects, confidence.BY_RANK, strict=False):
            place, source = Place(suspect.file, suspect.line), one_line(suspect.source, 70)
            statement = f"The fault is at {place}, `{source}`: {suspect.reasons[0]}."
            self._hypotheses.propose(place, statement, chance, recorded.event)
            places += [place] * (suspect.function != "<module>")
        seen = probe(self._run, places, recorded.event) if self._may_send else {}
        for place, event in seen.items():
            self._hypotheses.update(place, "active", "A probe saw the live service there.", [event])
        return seen

    def _repair(self, recorded: Answer[Recorded]) -> bool:
        """Search and verify until a patch passes. Returns whether a cause was shown."""
        run, searched = self._run, None
        while (left := self._deadline - time.monotonic()) > 0:
            searched = call(
                run, search_patches, recorded.event, seconds=round(min(left + 0.1, 3600), 1)
            )
            found = searched.value
            run.say(
                f"{found.trials:,} trials on replicas. Patches to verify: {len(found.patches)}."
            )
            for patch in found.patches:
                verdict = call(run, verify_patch, searched.event, patch=patch.patch)
                if verdict.value.outcome != "rejected":
                    sure = (
                        confidence.FIXED
                        if verdict.value.outcome == "fixed"
                        else confidence.PROPOSED
                    )
                    self._confirm_patch(patch, sure, searched, verdict.event)
                    return True
                run.say(f"The patch at {patch.file}:{patch.line} fails. {verdict.value.reason}")
                if time.monotonic() > self._deadline + 20:
                    break
            if found.exhausted or not found.patches:
                break
        if searched is None or not searched.value.exhausted:
            run.say("The budget ran out before the search did; --budget gives more.", warning=True)
        if searched is None:
            return False
        for effect in searched.value.experiments[:1]:
            place, shown = (
                Place(effect.file, effect.line),
                f"{effect.change} makes the symptom go",
            )
            self._conclude(place, f"On a replica, {shown}.", confidence.EXPERIMENT, searched.event)
        self._reject_others(searched)
        return bool(searched.value.experiments)

    def _confirm_patch(
        self, patch: Found, sure: float, searched: Answer[Searched], verdict: str
    ) -> None:
        shown = "With that line changed, a replica gives the right answer."
        if not self._run.need_scenario().expect.names_the_answer:
            shown = "With that line changed, the symptom goes on a replica."
        self._conclude(Place(patch.file, patch.line), shown, sure, verdict, why=patch.why)
        self._reject_others(searched)

    def _reject_others(self, searched: Answer[Searched]) -> None:
        study = evidence.study(self._run)
        helped = {clue.place for clue in study.clues if clue.kind == "experiment"}
        for place in self._hypotheses.active():
            tried = searched.value.tried.get(str(place), 0)
            if place in helped:
                shown = "A change there helps too, but less convincingly."
                self._hypotheses.update(place, "active", shown, [searched.event], 0.05)
            elif tried >= _ENOUGH_TRIALS:
                shown = f"None of {tried} edits and experiments there brings the answer closer."
                self._hypotheses.update(place, "rejected", shown, [searched.event], 0.02)

    def _explain_crash(self, recorded: Answer[Recorded], probed: dict[Place, str]) -> None:
        """With no experiment, a crash is explained once a probe has seen its line live too."""
        study = evidence.study(self._run)
        active = self._hypotheses.active()
        for place in active[:1] if study.symptom.exception else ():
            if place in probed and any(
                place == (link.file, link.line) for link in recorded.value.chain
            ):
                shown = "The recording leads from there to the exception, and a probe saw it live."
                self._conclude(place, shown, confidence.PROBE, probed[place])

    def _explain_time(self, recorded: Answer[Recorded]) -> None:
        study = evidence.study(self._run)
        for suspect in recorded.value.suspects[:1] if study.symptom.traceback else ():
            why = " ".join(
                f"{s.file}:{s.line}: {s.reasons[0]}."
                for s in recorded.value.suspects[:2]
                if s.score > 0.6
            )
            place = Place(suspect.file, suspect.line)
            shown = "The time was measured in the live service."
            self._conclude(
                place, shown, confidence.MEASURED_TIME, recorded.event, why, recorded.value.chain
            )

    def _conclude(
        self,
        place: Place,
        shown: str,
        sure: float,
        event: str,
        why: str = "",
        chain: Sequence[Link] = (),
    ) -> None:
        run, study = self._run, evidence.study(self._run)
        source = one_line(study.code.line(place), 80)
        statement = f"The fault is at {place}, `{source}`."
        self._hypotheses.propose(place, statement, sure, event)
        confirmed = self._hypotheses.update(place, "confirmed", shown, [event], sure)
        summary = f"In {study.function_at(place)}, `{source}`. {why or shown}"
        cause = RootCause(
            summary=summary,
            file=place.file,
            line=place.line,
            confidence=sure,
            chain=tuple(chain) or evidence.links(study.chain_from(place)),
        )
        run.record(cause, [confirmed])
