"""The check of what a patch does to every request that reaches it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

from autodebugger.codebase.patch import Patch
from autodebugger.journal.facts import Answered, Change, CheckResult
from autodebugger.problem.calls import Call
from autodebugger.problem.exchange import Scenario
from autodebugger.problem.recording import Recording
from autodebugger.replica.behaviour import Behaviour
from autodebugger.replica.instance import KilledError
from autodebugger.replica.observation import Observation
from autodebugger.support.controls import Control
from autodebugger.support.errors import ReplicaError
from autodebugger.support.plaintext import counted
from autodebugger.support.redaction import Redactor
from autodebugger.verify.access import Access
from autodebugger.verify.changes import Group, groups, told
from autodebugger.verify.comparison import Comparison
from autodebugger.verify.edits import edited_files
from autodebugger.verify.losses import Losses, attempts
from autodebugger.verify.operands import constant_conditions
from autodebugger.verify.reach import Reacher
from autodebugger.verify.reach.made import Compared, MadeRequest, Reach
from autodebugger.verify.rivals import Precedent, Repertoire, Rivalry
from autodebugger.verify.switched_off import edits_a_refusal, never_run, no_longer_run
from autodebugger.verify.unpinned import (
    Query,
    adds_a_condition,
    beside_the_answer,
    changed_queries,
    computed,
    dropped,
    inexact,
    made_constant,
    moved,
    queries,
    rewritten,
    shaped_queries,
    skipped_items,
    taken_away,
    unedited_sibling,
    unseen_page,
)
from autodebugger.verify.variants import Closeness, Variant, close_variants
from autodebugger.verify.verdict import CheckName, Doubt, DoubtKind
from autodebugger.verify.verifier import Verification

MAX_CHANGES = 8
"""A patch with more kinds of change that need acceptance cannot become `fixed`."""


class BehaviourCheck:
    """One for each reproduction, since it keeps what the unpatched code did."""

    def __init__(
        self,
        reacher: Reacher,
        scenario: Scenario,
        redactor: Redactor,
        repertoire: Repertoire,
        *,
        steady: bool,
    ) -> None:
        """`steady` is false for a fault that comes and goes, where one answer shows little."""
        self._reacher, self._scenario, self._redactor = reacher, scenario, redactor
        self._repertoire, self._steady = repertoire, steady
        self._again: dict[MadeRequest, Behaviour] = {}
        self._shown: dict[str, Comparison] = {}
        """The request of each change that a person may have seen, by its id."""

    def __call__(self, verification: Verification) -> CheckResult:
        try:
            return self._check(verification)
        except KilledError:
            raise
        except ReplicaError as error:
            return _uncompared(verification, str(error))

    def _check(self, verification: Verification) -> CheckResult:
        check, patch = CheckName.OTHER_REQUESTS, verification.patch
        passing = verification.results[check]
        more = [*(each.request for each in verification.further), *verification.mutated]
        reach = self._reacher.reach(patch, more, verification.abandoned)
        if not reach.compared:
            return _uncompared(verification, reach.limit)
        compared = self._compare(reach.compared)
        shows_it = (self._scenario.repro, *self._scenario.setup)
        symptomatic = [c for c in compared if c.made in map(MadeRequest, shows_it)]
        calls = self._calls if compared[0].crashed_before else ()
        losses = Losses(compared, symptomatic, attempts(calls, len(self._scenario.setup)))
        rivalry = Rivalry(self._reacher, self._scenario, patch, compared)
        variants = close_variants(patch)
        unmet = list(self._answer_further(verification))
        faults = chain(unmet, self._faults(verification, compared, losses))
        if fault := next(faults, "") or rivalry.truncation(variants):
            return check.failed(self._redactor.text(fault))

        found = groups(compared, symptomatic, edits_a_refusal=edits_a_refusal(patch))
        if all(group.explained for group in found):
            found[:0] = islice(self._unpinned(patch, compared, losses), 1)
        doubts = [*self._doubts(patch, reach, compared)]
        # What a passing request would settle, a person can settle too.
        firm = [each for each in verification.doubts if each.kind is not DoubtKind.FEW_REQUESTS]
        if firm != verification.doubts:
            found = [replace(group, explained=False) for group in found]
        is_open = not (doubts or firm) and self._scenario.expect.names_the_answer
        if is_explained := is_open and all(group.explained for group in found):
            found = self._by_precedent(patch, compared, found)
        changes = self._changes(verification, found)
        if refused := [c for c in changes if verification.decisions.get(c.id) is False]:
            return check.failed(_refusal(refused[0].request, refused[0].after))
        unaccepted = [*_unaccepted(changes, found)]
        if is_explained or (is_open and not unaccepted):
            doubts += self._disputes(rivalry, variants, found, changes)
        if changes and not unaccepted:
            verification.doubts = firm
        doubts += unaccepted
        verification.doubts += doubts
        verification.changes += sorted(changes, key=lambda change: not change.needs_acceptance)
        return _result(passing, compared, reach)

    def _compare(self, compared: Sequence[Compared]) -> list[Comparison]:
        """The unpatched code gets a second go only at the requests that seem to have changed."""
        first = [
            Comparison(
                each.made,
                self._reacher.shown(each.made),
                Behaviour.of(each.before),
                Behaviour.of(each.after),
                reached=each.reached,
            )
            for each in compared
        ]
        new = [c.made for c in first[1:] if c.fields and not c.crashed_before]
        new = [first[0].made, *(made for made in new if made not in self._again)]
        self._again.update(zip(new, self._run(None, new), strict=True))
        # That the unpatched repro is right on its second go must not pass for noise.
        is_right = self._scenario.expect.met_by(self._again[first[0].made].response)
        return [
            each
            if is_right and each is first[0]
            else replace(each, again=self._again.get(each.made))
            for each in first
        ]

    def _run(self, patch: Patch | None, made: Sequence[MadeRequest]) -> list[Behaviour]:
        seen: Sequence[Observation] = self._reacher.run(patch, made) if made else ()
        return [*map(Behaviour.of, seen)]

    @cached_property
    def _recording(self) -> Recording | None:
        """Of the unpatched repro's route and calls."""
        return self._reacher.record(MadeRequest(self._scenario.repro))

    @property
    def _calls(self) -> Sequence[Call]:
        return () if self._recording is None else self._recording.outgoing

    def _takes_values(self) -> bool:
        """Whether another request can differ from the repro, in its path or in the state."""
        handling = None if self._recording is None else self._recording.handling
        pattern = handling.route.pattern if handling and handling.route else ""
        return bool(self._scenario.setup) or not set(pattern).isdisjoint("<{(")

    def _answer_further(self, verification: Verification) -> Iterator[str]:
        """Keeps the answers, and yields the expectations that were missed."""
        made = [MadeRequest(each.request) for each in verification.further]
        sides = self._run(None, made), self._run(verification.patch, made)
        for each, one, before, after in zip(verification.further, made, *sides, strict=True):
            pair = Comparison(one, self._reacher.shown(one), before, after)
            missed = each.expect.missed_by(after.response) if each.expect else ""
            verification.answered.append(
                Answered(
                    request=pair.shown,
                    before=told(pair, before, self._redactor),
                    after=told(pair, after, self._redactor),
                    met=not missed if each.expect and not after.response.diverged else None,
                )
            )
            if missed and after.response.diverged:
                why = f"With the patch, {pair.shown} {missed}."
                verification.doubts.append(Doubt(DoubtKind.DIVERGED, why))
            elif missed:
                yield f"With the patch, {pair.shown} {missed}."

    def _faults(
        self, verification: Verification, compared: Sequence[Comparison], losses: Losses
    ) -> Iterator[str]:
        patch = verification.patch
        for change, accepted in verification.decisions.items():
            if not accepted and (refused := self._shown.get(change)):
                (now,) = self._run(patch, [refused.made])
                still = {(c.part, c.path) for c in refused.after.changes_in(now, refused.again)}
                if still.isdisjoint((c.part, c.path) for c in refused.fields) and (
                    now.response.same_as(refused.after.response) or not refused.changed("status")
                ):
                    yield _refusal(refused.shown, str(now))
        yield from Access(compared).faults()
        yield from losses.faults()
        for each in sorted(_new_crashes(compared), key=lambda each: each.size)[:3]:
            if self._run(patch, [each.made])[0].response.crashed:  # A busy machine times out too.
                yield f"The request {each}"

    def _unpinned(
        self, patch: Patch, compared: Sequence[Comparison], losses: Losses
    ) -> Iterator[Group]:
        """Changes that no request has shown, so the repro stands for them."""
        repro = compared[0]
        if tables := losses.unwritten() or losses.made_up():
            yield Group("write", [repro], ", ".join(tables))
        page = unseen_page(patch, self._scenario.expect) if repro.crashed_before else ""
        if what := taken_away(patch) or page or beside_the_answer(repro, self._scenario.expect):
            yield Group("answer", [repro], what)
        raised = None if self._recording is None else self._recording.handling.exception
        if what := inexact(patch, raised.message if raised else ""):
            yield Group("answer", [repro], what)
        if what := made_constant(compared):
            yield Group("answer", [repro], what)
        if before := queries(self._calls, len(self._scenario.setup)):
            after = self._queries(patch, repro)
            if what := changed_queries(before, after, crashed=repro.crashed_before):
                yield Group("call", [repro], what)

    def _queries(self, patch: Patch, repro: Comparison) -> set[Query]:
        recording = self._reacher.record(repro.made, patch)
        return queries(() if recording is None else recording.outgoing, len(self._scenario.setup))

    def _by_precedent(
        self, patch: Patch, compared: Sequence[Comparison], found: Sequence[Group]
    ) -> list[Group]:
        """One right answer fits many edits. Unless this is a usual one, it takes more than that."""
        precedent = self._repertoire.precedent(patch)
        if precedent is Precedent.USUAL:
            return [*found]
        worked = [each for each in compared[1:] if each.reached and each.before.succeeded]
        if unshown := next(self._unshown(patch, compared[0], worked), None):
            return [unshown, *found]
        if (unseen := _unseen_answers(compared)) and (what := computed(patch)):
            return [Group("answer", [min(unseen, key=lambda each: each.size)], what), *found]
        passing = {each.request for each in self._scenario.passing}
        is_borne_out = (
            precedent is Precedent.NONE
            and len(edited_files(patch)) == len(patch.changes)  # A template has no variants.
            and any(each.made.request in passing for each in worked)
        )
        return [replace(each, explained=is_borne_out or each.kind != "answer") for each in found]

    def _unshown(
        self, patch: Patch, repro: Comparison, worked: Sequence[Comparison]
    ) -> Iterator[Group]:
        """As `_unpinned`, but for what a usual edit may do unasked."""
        if what := dropped(patch):
            yield Group("answer", [repro], what)
        if not repro.crashed_before:
            is_alone = worked and not self._scenario.setup and not any(c.fields for c in worked)
            if is_alone and adds_a_condition(patch):
                yield Group("answer", [repro], "whichever else meet the new condition")
            return
        if what := moved(patch) or skipped_items(patch) or (rewritten(patch) if worked else ""):
            yield Group("answer", [repro], what)
        if tables := sorted({str(change.path[0]) for change in repro.changed("write")}):
            yield Group("write", [repro], ", ".join(tables))
        had = queries(self._calls, len(self._scenario.setup))
        if what := shaped_queries(patch, self._queries(patch, repro) - had):
            yield Group("call", [repro], what)

    def _changes(self, verification: Verification, found: Sequence[Group]) -> list[Change]:
        shown = found[:MAX_CHANGES]
        again = self._run(verification.patch, [group.members[0].made for group in shown])
        changes = []
        for group, second in zip(shown, again, strict=True):
            change = group.change(second, self._redactor)
            self._shown[change.id] = group.members[0]
            if verification.decisions.get(change.id):
                change = change.model_copy(update={"accepted": True, "needs_acceptance": False})
            changes.append(change)
        return changes

    def _doubts(
        self, patch: Patch, reach: Reach, compared: Sequence[Comparison]
    ) -> Iterator[Doubt]:
        repro, expect = compared[0], replace(self._scenario.expect, ms=None)
        unpatched = self._again[repro.made].response
        if self._steady and expect.names_the_answer and not repro.diverged:
            if expect.met_by(unpatched) and self._scenario.expect.ms is None:
                why = "From the same state the unpatched code is right too, so it showed nothing."
                yield Doubt(DoubtKind.NOT_REPLAYED, why)
            elif missed := expect.missed_by(repro.after.response):
                why = f"Sent again from the same state, {repro.shown} {missed}."
                yield Doubt(DoubtKind.NOT_REPLAYED, why)
        is_reached = any(each.reached and not each.diverged for each in compared[1:])
        if not is_reached and (reach.reachable or self._takes_values()):
            why = "No request but the failing one ran the changed code; "
            why += f"{Control.PASSING} gives another."
            yield Doubt(DoubtKind.UNREACHED, f"{why} {reach.limit}".strip())
        before = {line for each in reach.compared for line in each.lines_before}
        after = {line for each in reach.compared for line in each.lines_after}
        if after and (step := no_longer_run(patch, before, after)):
            what = "go round the crash" if repro.crashed_before else "switch that off"
            why = f"No request runs {step} any more, so it may only {what}."
            yield Doubt(DoubtKind.UNREACHED, why)
        if after and (step := never_run(patch, after)):
            why = f"No request ran {step}, which the patch adds; {Control.PASSING} gives another."
            yield Doubt(DoubtKind.UNREACHED, why)
        for twin in sorted(reach.twins, key=lambda each: not each.shown_by)[:1]:
            failing = self._reacher.shown(twin.shown_by) if twin.shown_by else ""
            yield Doubt.of_twin(twin.path, twin.line, failing)
        if not reach.twins and (sibling := unedited_sibling(patch)):
            why = f"The code at {sibling} is written as the edited line was, and is left alone."
            yield Doubt(DoubtKind.TWIN, why)
        edited = (new.name for file in edited_files(patch) for _, new in file.changed_functions())
        there = tuple(f" in {name}" for name in edited)
        crashing = (each for each in compared if each.reached and each.after.response.crashed)
        if repro.crashed_before:
            left = [c for c in crashing if c.after.response.text == repro.before.response.text]
        else:
            left = [c for c in crashing if c.after.response.text.endswith(there)]
        if left:
            smallest = min(left, key=lambda each: each.size)
            why = f"{smallest.shown} still crashes there, so it may be only half of the fix."
            yield Doubt(DoubtKind.INCOMPLETE, why)

    def _disputes(
        self,
        rivalry: Rivalry,
        variants: Sequence[Variant],
        found: Sequence[Group],
        changes: list[Change],
    ) -> Iterator[Doubt]:
        """A change that a rival disputes is no longer explained. A person can still accept it."""
        pairs = list(zip(found, changes, strict=False))
        settled = {each for group, change in pairs if change.accepted for each in group.members}
        is_accepted = any(change.accepted for change in changes)

        def weighed(rivals: Sequence[Variant]) -> Sequence[Variant]:
            """A person who accepts a change has chosen where the given requests could not."""
            similar = [replace(each, closeness=Closeness.SIMILAR) for each in rivals]
            return similar if is_accepted else rivals

        dispute = rivalry.dispute(weighed(variants), settled) or rivalry.dispute(
            weighed(self._repertoire.rivals(rivalry.patch)), settled
        )
        if dispute:
            for n, (group, change) in enumerate(pairs):
                if dispute.request in (None, *group.members):
                    changes[n] = change.model_copy(update={"needs_acceptance": True})
            yield Doubt(DoubtKind.DISPUTED, self._redactor.text(dispute.text))
        elif not is_accepted and (why := rivalry.one_sided([*constant_conditions(rivalry.patch)])):
            changes[:] = [each.model_copy(update={"needs_acceptance": True}) for each in changes]
            yield Doubt(DoubtKind.DISPUTED, self._redactor.text(why))


def _uncompared(verification: Verification, cause: str) -> CheckResult:
    why = f"Its behaviour could not be compared with the unpatched code's. {cause}"
    verification.doubts.append(Doubt(DoubtKind.UNCOMPARED, why))
    return CheckName.OTHER_REQUESTS.skipped(why)


def _unseen_answers(compared: Sequence[Comparison]) -> list[Comparison]:
    """Those that crashed as well, so that no answer of theirs, old or given, can be compared."""
    return [
        each
        for each in compared[1:]
        if each.reached and each.crashed_before and each.after.succeeded
        if each.after.body != compared[0].after.body
    ]


def _new_crashes(compared: Sequence[Comparison]) -> Iterator[Comparison]:
    """But for an old crash of another kind, which a request now gets far enough to meet."""
    old = {each.before.response.text for each in compared if each.crashed_before}
    old -= {compared[0].before.response.text}
    for each in compared[1:]:
        now = each.after.response
        if now.crashed and not each.crashed_before and each.changed("status"):
            was_turned_away = each.before.response.status == compared[0].before.response.status
            gets_further = now.text in old or (was_turned_away and not each.before.succeeded)
            if not (now.status and gets_further):
                yield each


def _refusal(request: str, after: str) -> str:
    return f"It makes a change that was refused: {request} answers {after}"


def _unaccepted(changes: Sequence[Change], found: Sequence[Group]) -> Iterator[Doubt]:
    for change in [each for each in changes if each.needs_acceptance][:1]:
        what = {
            "access": "who has access",
            "write": "what is stored",
            "call": "the calls that are made",
            "header": "a header",
        }.get(change.kind, "other answers")
        why = f"It changes {what} ({change.affects}), as for {change.request}."
        yield Doubt(DoubtKind.UNACCEPTED, f"{why} Nobody has accepted that.")
    if sum(not group.explained for group in found) > MAX_CHANGES:
        why = f"It changes behaviour in more than {MAX_CHANGES} ways."
        yield Doubt(DoubtKind.CHANGES_OTHER_ANSWERS, why)


def _result(passing: CheckResult, compared: Sequence[Comparison], reach: Reach) -> CheckResult:
    """It has passed only if some request other than the repro was really compared."""
    check, others = CheckName.OTHER_REQUESTS, compared[1:]
    judged = [each for each in others if not each.diverged]
    reached, said = sum(each.reached for each in judged), [passing.detail]
    if judged:
        said.append(
            f"Of {counted(len(judged), 'request')} compared before and after, {reached} ran the "
            f"changed code and {sum(bool(each.fields) for each in judged)} changed."
        )
    if diverged := len(others) - len(judged):
        said.append(f"{counted(diverged, 'request')} diverged, which shows nothing.")
    result = check.passed if reached or passing.result == "passed" else check.skipped
    return result(" ".join([*said, reach.limit]).strip())
