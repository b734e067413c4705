"""Searching for a patch on the replica."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from autodebugger.journal.facts import Message
from autodebugger.localize.localization import Localization
from autodebugger.localize.statements import Place
from autodebugger.replica.trial_pool import TrialPool
from autodebugger.session import localizer
from autodebugger.session.debug_session import DebugSession, per_run
from autodebugger.session.live import spelled_out
from autodebugger.session.run import Run
from autodebugger.support import deadline
from autodebugger.tools.patches import keep_patch
from autodebugger.tools.registry import tool

# These bring libcst, which is slow to import, and every use of any tool loads this module.
if TYPE_CHECKING:
    from autodebugger.repair.plausible import Dispute, PlausiblePatch
    from autodebugger.repair.search import PassingEdit, Search
    from autodebugger.repair.templates import Candidate

PATCHES_GIVEN = 4
_MAX_QUESTIONS = 2
_REPORT_EVERY = 15.0
_UNCOMPARED = "The budget ran out before the patches that pass were compared; --budget gives more."


class Found(BaseModel, frozen=True):
    patch: str
    """Its id, for verify_patch."""
    file: str
    line: int
    template: str
    why: str
    diff: str
    doubt: str


class Effect(BaseModel, frozen=True):
    """An experiment that gave the right answer."""

    file: str
    line: int
    change: str


class Searched(BaseModel, frozen=True):
    patches: tuple[Found, ...]
    """Best first. None has been through the verifier yet."""
    experiments: tuple[Effect, ...]
    trials: int
    tried: dict[str, int]
    """For the best suspects, how many edits and experiments each has had."""
    exhausted: bool


@per_run
def _searches(session: DebugSession) -> Iterator[dict[Localization, "Search"]]:
    yield {}


@tool("Replica", default=False)
def search_patches(
    session: DebugSession,
    seconds: Annotated[float, Field(description="The most to spend.", gt=0, le=3600)] = 30,
    first: Annotated[
        tuple[str, ...], Field(description="Places, as FILE:LINE, to try before all others.")
    ] = (),
) -> Searched:
    """Try small edits and experiments at the suspect lines on replicas, about a hundred a second,
    and return those that give the right answer. Calling it again goes on from where it stopped."""
    from autodebugger.repair.bypasses import raising_call, without_bypasses
    from autodebugger.repair.plausible import plausible_patches
    from autodebugger.repair.search import Search

    run = session.run
    until = time.monotonic() + seconds
    lab, study = session.localizer.pool(), session.localizer.replica_localization()
    if study not in _searches(session):
        _searches(session)[study] = Search(lab, study, session.localizer.survey())
    search = _searches(session)[study]
    hurried = {s.place for s in study.suspects()[3:] if str(s.place) in first}
    search.begin_with(s.place for s in study.suspects() if str(s.place) in first)
    first_suspects = [
        s.place for n, s in enumerate(study.suspects()) if n < 10 or str(s.place) in first
    ]
    trials, reported = lab.trials, [time.monotonic()]

    def tick() -> None:
        if time.monotonic() > reported[0] + _REPORT_EVERY:
            reported[0] = time.monotonic()
            run.say(f"{lab.trials - trials:,} trials so far, at {len(search.tried)} statements.")

    ranked: list[PlausiblePatch] = []
    uncompared: list[PassingEdit] = []
    survey, bypasses = session.localizer.survey(), 0
    with suppress(deadline.OutOfTime):  # A patch that may be a bypass is not offered.
        while not (ranked or uncompared or search.exhausted) and time.monotonic() < until:
            deadline.check()
            known = len(search.survivors)
            search.run(until, tick)
            honest = without_bypasses(lab, study, search.survivors[known:], survey)
            bypasses += len(search.survivors) - known - len(honest)
            ranked, uncompared = plausible_patches(lab, study, honest, survey)
    if bypasses and not ranked:
        run.say(
            f"Edits that pass only by avoiding the call at {raising_call(lab, study)} were left "
            "out. If a request gets through that call, give it with --passing.",
            warning=True,
        )
    patches: list[Found] = []
    for candidate, doubt in _chosen(session, lab, study, ranked, uncompared, hurried)[
        :PATCHES_GIVEN
    ]:
        if not patches or deadline.left():
            patches.append(_kept(session, study, candidate, doubt))
    localizer.publish_ranking(run, study)
    order = {suspect.place: n for n, suspect in enumerate(study.suspects())}
    effects = {f.place: f.description for f in sorted(search.findings, key=lambda f: f.weight)}
    return Searched(
        patches=tuple(patches),
        experiments=tuple(
            Effect(file=p.file, line=p.line, change=effects[p])
            for p in sorted(effects, key=order.__getitem__)[:5]
        ),
        trials=lab.trials - trials,
        tried={str(place): search.tried.get(place, 0) for place in first_suspects},
        exhausted=search.exhausted,
    )


def _chosen(
    session: DebugSession,
    lab: TrialPool,
    study: Localization,
    ranked: list["PlausiblePatch"],
    uncompared: list["PassingEdit"],
    hurried: set[Place],
) -> list[tuple["Candidate", str]]:
    """Each with its doubt. `hurried` places were tried sooner than their rank deserves."""
    from autodebugger.repair.plausible import dispute, may_rival, patch_clues, thin_evidence

    survey, settled = session.localizer.survey(), False
    for _ in range(_MAX_QUESTIONS):
        disputed = dispute(ranked, survey)
        answer = (
            _ask(session.run, disputed)
            if disputed and lab.scenario.expect.names_the_answer
            else None
        )
        if disputed is None or answer is None:
            break
        ranked = [c for c in ranked if c.answers[disputed.index].same_as(disputed.answers[answer])]
        settled = True
    study.clues += patch_clues(ranked)
    found = []
    for n, contender in enumerate(ranked[:PATCHES_GIVEN]):
        candidate = contender.survivor.candidate
        disputed = dispute(ranked[n:], survey)
        thin = "" if settled else thin_evidence(ranked[n:], study, bool(lab.scenario.passing))
        if candidate.place in hurried and not (thin or settled or lab.scenario.passing):
            thin = "Its place was tried out of turn, so rivals had less time; --passing settles it."
        if not thin and any(may_rival(each, contender) for each in uncompared):
            thin = _UNCOMPARED
        found.append((candidate, _in_words(disputed) if disputed else thin))
    return found + [(each.candidate, _UNCOMPARED) for each in uncompared]


def _kept(session: DebugSession, study: Localization, candidate: "Candidate", doubt: str) -> Found:
    from autodebugger.repair.tidy import tidy_patch

    patch = tidy_patch(candidate, study.code)
    return Found(
        patch=keep_patch(session, patch, session.localizer.survey().requests, doubt),
        file=candidate.place.file,
        line=candidate.place.line,
        template=candidate.template,
        why=candidate.why,
        diff=patch.diff(),
        doubt=doubt,
    )


def _in_words(disputed: "Dispute") -> str:
    own, other = disputed.answers[:2]
    return (
        f"Rival patches pass too. To {spelled_out(disputed.request)} this one answers {own}, "
        f"and another {other}."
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
