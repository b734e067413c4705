"""What the verifier says of a patch: its checks, its doubts, and the outcome that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal, Self

from autodebugger.codebase.patch import FileChange, Patch
from autodebugger.journal import facts
from autodebugger.journal.facts import Answered, Change, CheckResult
from autodebugger.journal.rules import protocol as rules


class CheckName(StrEnum):
    """In the order that they are reported."""

    REPRODUCTION = "reproduction"
    REPLAY = "replay"
    OTHER_REQUESTS = "other requests"
    REPO_TESTS = "repo tests"
    NO_CHEATING = "no cheating"
    REGRESSION_TEST = "regression test"

    def passed(self, detail: str) -> CheckResult:
        return CheckResult(name=self.value, result="passed", detail=detail)

    def failed(self, detail: str) -> CheckResult:
        return CheckResult(name=self.value, result="failed", detail=detail)

    def skipped(self, detail: str) -> CheckResult:
        return CheckResult(name=self.value, result="skipped", detail=detail)

    def passed_in(self, checks: Sequence[CheckResult]) -> bool:
        return any(check.name == self and check.result == "passed" for check in checks)


NEEDED = (CheckName.REPRODUCTION, CheckName.REPLAY, CheckName.NO_CHEATING)
"""These must pass for `fixed`; the others may be skipped."""


class DoubtKind(Enum):
    NOT_REPLAYED = auto()
    NO_ANSWER = auto()
    """The user has not given the right answer, or has not confirmed a model's."""
    DISPUTED = auto()
    """Another plausible patch answers some request otherwise."""
    OTHER_PLACE = auto()
    UNUSUAL_EDIT = auto()
    CHANGES_OTHER_ANSWERS = auto()
    INCOMPLETE = auto()
    """Similar requests still crash."""
    TESTS_STILL_FAIL = auto()
    FEW_REQUESTS = auto()
    """One more passing request would settle it."""
    UNCOMPARED = auto()
    SHARED_DATA = auto()
    """Trials wrote to a store that cannot be reset."""
    DIVERGED = auto()
    """A replay needed an upstream answer that nobody recorded."""
    UNACCEPTED = auto()
    """One of `Verdict.changes` needs a person's acceptance."""
    UNREACHED = auto()
    """No request but the repro ran the change, though others can."""
    TWIN = auto()
    STALE_SERVICE = auto()
    """The live service may not have run the code that is on disk."""
    TESTS_DID_NOT_RUN = auto()
    SAVED = auto()
    """From a saved patch, which holds only the words."""


@dataclass(frozen=True)
class Doubt:
    """A reason not to call a patch `fixed`, though no check fails. `text` is only for showing."""

    kind: DoubtKind
    text: str

    @classmethod
    def of_twin(cls, path: str, line: int, failing_request: str = "") -> Self:
        shown = f", and {failing_request} still goes wrong there" if failing_request else ""
        why = f"The same code is at {path}:{line}, which the patch leaves alone{shown}."
        return cls(DoubtKind.TWIN, why)


def in_words(doubts: Sequence[Doubt]) -> str:
    return " ".join(dict.fromkeys(doubt.text for doubt in doubts))


@dataclass(frozen=True)
class Verdict:
    patch: Patch
    checks: tuple[CheckResult, ...]
    doubts: tuple[Doubt, ...] = ()
    test: FileChange | None = None
    """The regression test, once it has failed before the patch and passed after it."""
    changes: tuple[Change, ...] = ()
    """Those that need acceptance first."""
    answered: tuple[Answered, ...] = ()

    @property
    def outcome(self) -> Literal["fixed", "proposed", "rejected"]:
        """By the journal's rule, which `trace` runs again. A replay confirms the patch's cause."""
        ports: dict[str, str] = {check.name: check.result for check in self.checks}
        ports["cause"] = "confirmed" if CheckName.REPLAY.passed_in(self.checks) else "failed"
        decided = rules.verdict(ports, needed=NEEDED, doubted=bool(self.doubts))
        outcome: Literal["fixed", "proposed", "rejected"] = decided["outcome"]
        return outcome

    @property
    def reason(self) -> str:
        """Why it is not `fixed`."""
        if self.outcome == "rejected":
            failed = (c for c in self.checks if c.result == "failed" and c.name != NEEDED[0])
            return next(failed).detail.partition("\n")[0]
        # With no replay or no right answer, the finer doubts are beside the point.
        basic = [d for d in self.doubts if d.kind in (DoubtKind.NOT_REPLAYED, DoubtKind.NO_ANSWER)]
        return in_words(basic[:1] or self.doubts)

    def for_the_journal(self) -> facts.Verdict:
        return facts.Verdict(
            patch=self.patch.id,
            diff=self.patch.diff(),
            checks=self.checks,
            outcome=self.outcome,
            reason=self.reason,
            changes=self.changes,
            requests=self.answered,
        )
