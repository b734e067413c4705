"""The result of a run, as `--format json` prints it, and the files that go with it."""

import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from autodebugger.errors import InputError, UnreachableError
from autodebugger.investigation.report import report
from autodebugger.investigation.transcript import claim_transcript, transcript
from autodebugger.journal.events import Event
from autodebugger.journal.facts import (
    Committed,
    Hypothesis,
    Outcome,
    Reproduction,
    RootCause,
    RunFinished,
    Rung,
    Suspect,
    Verdict,
)
from autodebugger.journal.findings import Findings
from autodebugger.repair.archive import patch_file
from autodebugger.tools.run import Run

REPORT = "report.md"

_DECIDING = (Reproduction.TYPE, RootCause.TYPE, Verdict.TYPE, Committed.TYPE)


class Fix(BaseModel, frozen=True):
    diff: str
    branch: str | None
    commit: str | None
    checks: tuple[Rung, ...]
    reason: str
    """Why it is only proposed; empty for a fix."""
    file: str
    """The patch and its regression test, as a file for `git apply`."""


class Result(BaseModel, frozen=True):
    """People script against these names."""

    format: Literal[1] = 1
    run: str
    outcome: Outcome
    reproduction_status: Literal["confirmed", "failed", "skipped", "not_reproduced"]
    root_cause: RootCause | None
    suspects: tuple[Suspect, ...]
    hypotheses: tuple[Hypothesis, ...]
    fix: Fix | None
    transcript: str
    report: str
    repo: str
    live_requests: int
    interrupted: bool
    error: str | None
    """What ended the run early, or kept a commit, `--apply` or `--push` from happening."""

    @classmethod
    def of(cls, found: Findings, transcript: Path, report: Path) -> Self:
        verdict, commit = found.verdict, found.commit
        fix = None
        if verdict:
            fix = Fix(
                diff=verdict.diff,
                branch=commit.branch if commit else None,
                commit=commit.commit if commit else None,
                checks=verdict.checks,
                reason=verdict.reason,
                file=str(patch_file(report.parent, verdict.patch)),
            )
        return cls(
            run=found.run_id,
            outcome=found.outcome,
            reproduction_status=found.reproduction.status if found.reproduction else "skipped",
            root_cause=found.cause,
            suspects=found.suspects,
            hypotheses=found.hypotheses,
            fix=fix,
            transcript=str(transcript),
            report=str(report),
            repo=found.started.repo,
            live_requests=len(found.live_requests),
            interrupted=bool(found.finished and found.finished.interrupted),
            error=(found.finished.error or None) if found.finished else None,
        )


def finish_run(run: Run, *, interrupted: bool = False, error: str = "") -> Result:
    """Journal the outcome, and write the transcript and the report. A run may go on after it."""
    run.journal.refresh()
    events = run.journal.events
    found = Findings.of(events)
    paths = _claim(run.workspace.results, found)
    finished = RunFinished(
        outcome=found.outcome,
        interrupted=interrupted,
        error=error,
        seconds=round(found.seconds, 3),
        transcript=str(paths[0]),
        report=str(paths[1]),
    )
    deciding = {e.event_type: e.id for e in events if e.event_type in _DECIDING}
    run.record(finished, deciding.values())
    return _write(list(events), *paths)


def stored_result(events: Sequence[Event], results: Path) -> Result:
    """The result of a past run. Views that it never wrote, or that are gone, go to `results`."""
    found = Findings.of(events)
    if found.finished and events[-1].event_type == RunFinished.TYPE:
        paths = Path(found.finished.transcript), Path(found.finished.report)
        if all(path.is_file() for path in paths):
            return Result.of(found, *paths)
    return _write(events, *_claim(results, found))


def _claim(results: Path, found: Findings) -> tuple[Path, Path]:
    if not re.fullmatch(r"[\w-]+", found.run_id):
        raise InputError(f"The journal holds a run whose id is no name: {found.run_id!r}.")
    try:
        (results / found.run_id).mkdir(mode=0o700, parents=True, exist_ok=True)
        return claim_transcript(results, found), results / found.run_id / REPORT
    except OSError as error:
        raise _unwritable(error, found.run_id) from error


def _write(events: Sequence[Event], transcript_path: Path, report_path: Path) -> Result:
    found = Findings.of(events)
    for path, text in ((transcript_path, transcript(events)), (report_path, report(events))):
        draft = path.with_name(f".{secrets.token_hex(4)}.tmp")
        try:
            draft.write_bytes(text.encode())
            os.replace(draft, path)
        except OSError as error:
            raise _unwritable(error, found.run_id) from error
        finally:
            draft.unlink(missing_ok=True)
    return Result.of(found, transcript_path, report_path)


def _unwritable(error: OSError, run_id: str) -> UnreachableError:
    return UnreachableError(
        f"Cannot write the transcript and the report: {error}.",
        f"The journal has the run: make room or fix the folder, then `autodebugger show {run_id}`.",
    )
