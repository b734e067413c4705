"""A session's search for a patch, and the choice among those that pass."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import BaseModel

from autodebugger.journal.facts import Message
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Place
from autodebugger.session.live import spelled_out
from autodebugger.session.localizer import Localizer, publish_ranking
from autodebugger.session.patches import Patches
from autodebugger.session.run import Run
from autodebugger.support import deadline
from autodebugger.support.plaintext import counted
from autodebugger.verify.verdict import Doubt, DoubtKind

# These bring libcst, which is slow to import, and every session loads this module.
if TYPE_CHECKING:
    from autodebugger.repair.plausible import Dispute, PlausiblePatch
    from autodebugger.repair.search import PassingEdit, Search
    from autodebugger.repair.templates import Candidate

PATCHES_GIVEN = 4
_MAX_QUESTIONS = 2
_REPORT_EVERY = 15.0
_UNCOMPARED = Doubt(
    DoubtKind.UNCOMPARED,
    "The budget ran out before the patches that pass were compared; --budget gives more.",
)
_OUT_OF_TURN = Doubt(
    DoubtKind.FEW_REQUESTS,
    "Its place was tried out of turn, so other patches had less time; --passing settles it.",
)


class Found(BaseModel, frozen=True):
    patch: str
    """Its id, for verify_patch."""
    file: str
    line: int
    template: str
    why: str
    diff: str
    doubt: str


class WorkingExperiment(BaseModel, frozen=True):
    """An experiment that gave the right answer."""

    file: str
    line: int
    change: str


class Searched(BaseModel, frozen=True):
    patches: tuple[Found, ...]
    """Best first. None has been through the verifier yet."""
    experiments: tuple[WorkingExperiment, ...]
    trials: int
    tried: dict[str, int]
    """For the best suspects, how many edits and experiments each has had."""
    exhausted: bool
    diverged: str = ""
    """The trials that said nothing, since they made a call that nobody recorded."""


class PatchSearch:
    """Goes on from where it stopped, for as long as the recording is the same."""

    def __init__(self, run: Run, localizer: Localizer, patches: Patches) -> None:
        self._run, self._localizer, self._patches = run, localizer, patches
        self._searches: dict[Localization, Search] = {}

    def run(self, seconds: float, first: Collection[str] = ()) -> Searched:
        """`first` are places to try before all others. The patches that it gives are kept."""
        from autodebugger.repair.search import Search

        until = time.monotonic() + seconds
        pool, found = self._localizer.pool(), self._localizer.replica_localization()
        if found not in self._searches:
            self._searches[found] = Search(pool, found, self._localizer.baseline())
        search, places = self._searches[found], [suspect.place for suspect in found.suspects()]
        hurried = {place for place in places[3:] if str(place) in first}
        search.begin_with(place for place in places if str(place) in first)
        shown = [place for n, place in enumerate(places) if n < 10 or str(place) in first]
        trials = pool.trials
        ranked, uncompared = self._plausible(search, found, until)
        patches: list[Found] = []
        for candidate, doubt in self._chosen(found, ranked, uncompared, hurried)[:PATCHES_GIVEN]:
            if not patches or deadline.left():
                patches.append(self._kept(found, candidate, doubt))
        publish_ranking(self._run, found)
        order = {suspect.place: n for n, suspect in enumerate(found.suspects())}
        effects = {f.place: f.description for f in sorted(search.findings, key=lambda f: f.weight)}
        diverged = ""
        if search.diverged:
            call = search.diverged.most_common(1)[0][0]
            diverged = (
                f"{counted(search.diverged.total(), 'trial')} diverged, which is neither a pass "
                f"nor a crash. Most often it {call}."
            )
            self._run.say(diverged, warning=not patches)
        return Searched(
            patches=tuple(patches),
            experiments=tuple(
                WorkingExperiment(file=p.file, line=p.line, change=effects[p])
                for p in sorted(effects, key=order.__getitem__)[:5]
            ),
            trials=pool.trials - trials,
            tried={str(place): search.tried.get(place, 0) for place in shown},
            exhausted=search.exhausted,
            diverged=diverged,
        )

    def _plausible(
        self, search: "Search", found: Localization, until: float
    ) -> tuple[list["PlausiblePatch"], list["PassingEdit"]]:
        """Best first, and then those that there was no time to compare."""
        from autodebugger.repair.plausible import plausible_patches, raising_call, without_bypasses

        run, pool, baseline = self._run, self._localizer.pool(), self._localizer.baseline()
        trials, reported, bypasses = pool.trials, time.monotonic(), 0

        def tick() -> None:
            nonlocal reported
            if time.monotonic() > reported + _REPORT_EVERY:
                reported, done = time.monotonic(), pool.trials - trials
                run.say(f"{done:,} trials so far, at {len(search.tried)} statements.")

        ranked: list[PlausiblePatch] = []
        uncompared: list[PassingEdit] = []
        with suppress(deadline.OutOfTime):  # A patch that may be a bypass is not offered.
            while not (ranked or uncompared or search.exhausted) and time.monotonic() < until:
                deadline.check()
                known = len(search.passing)
                search.run(until, tick)
                honest = without_bypasses(pool, found, search.passing[known:], baseline)
                bypasses += len(search.passing) - known - len(honest)
                ranked, uncompared = plausible_patches(pool, found, honest, baseline)
        if bypasses and not ranked:
            run.say(
                f"Edits that pass only by avoiding the call at {raising_call(pool, found)} were "
                "left out. If a request gets through that call, give it with --passing.",
                warning=True,
            )
        return ranked, uncompared

    def _chosen(
        self,
        found: Localization,
        ranked: list["PlausiblePatch"],
        uncompared: list["PassingEdit"],
        hurried: set[Place],
    ) -> list[tuple["Candidate", Doubt | None]]:
        """Each with its doubt. `hurried` places were tried sooner than their rank deserves."""
        from autodebugger.repair.plausible import (
            dispute,
            may_come_close,
            patch_evidence,
            thin_evidence,
        )

        baseline, scenario, settled = (
            self._localizer.baseline(),
            self._localizer.pool().scenario,
            False,
        )
        for _ in range(_MAX_QUESTIONS if scenario.expect.names_the_answer else 0):
            disputed = dispute(ranked, baseline)
            if disputed is None or (answer := _ask(self._run, disputed)) is None:
                break
            right, settled = disputed.answers[answer], True
            ranked = [each for each in ranked if each.answers[disputed.index].same_as(right)]
        found.add_evidence(*patch_evidence(ranked))
        chosen = []
        for n, plausible in enumerate(ranked[:PATCHES_GIVEN]):
            candidate, disputed = plausible.edit.candidate, dispute(ranked[n:], baseline)
            doubt = None if settled else thin_evidence(ranked[n:], found, bool(scenario.passing))
            if candidate.place in hurried and not (doubt or settled or scenario.passing):
                doubt = _OUT_OF_TURN
            if not doubt and any(may_come_close(each, plausible) for each in uncompared):
                doubt = _UNCOMPARED
            chosen.append((candidate, _as_doubt(disputed) if disputed else doubt))
        return [*chosen, *((each.candidate, _UNCOMPARED) for each in uncompared)]

    def _kept(self, found: Localization, candidate: "Candidate", doubt: Doubt | None) -> Found:
        from autodebugger.repair.tidy import tidy_patch

        patch, mutated = tidy_patch(candidate, found.code), self._localizer.baseline().requests
        return Found(
            patch=self._patches.keep(patch, mutated, [doubt] if doubt else []),
            file=candidate.place.file,
            line=candidate.place.line,
            template=candidate.template,
            why=candidate.why,
            diff=patch.diff(),
            doubt=doubt.text if doubt else "",
        )


def _as_doubt(disputed: "Dispute") -> Doubt:
    own, other = disputed.answers[:2]
    return Doubt(
        DoubtKind.DISPUTED,
        f"Other patches pass too. To {spelled_out(disputed.request)} this one answers {own}, "
        f"and another {other}.",
    )


def _ask(run: Run, disputed: "Dispute") -> int | None:
    """Which answer is right; `None` when nobody is there, or they do not know."""
    if run.user.ask is None or run.user.yes:
        return None
    options = "".join(f"\n  {n}. {answer}" for n, answer in enumerate(disputed.answers, 1))
    question = run.redactor.text(
        f"Several patches pass. What should {spelled_out(disputed.request)} answer?{options}\n"
        "Its number, or nothing if you are not sure:"
    )
    reply = run.user.ask(question).strip()
    asked = run.record(Message(role="assistant", text=question))
    run.record(Message(role="user", text=reply), [asked.id])
    return int(reply) - 1 if reply in map(str, range(1, len(disputed.answers) + 1)) else None
