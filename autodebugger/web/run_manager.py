"""What the API does: describe runs, start them, and steer those whose process it has."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from autodebugger.jobs.channel import CallTool, FollowUp
from autodebugger.journal.agent_names import PANEL, USER
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Message, RunFinished
from autodebugger.journal.findings import Findings
from autodebugger.journal.log import Journal
from autodebugger.session.runs import redactor_for
from autodebugger.support.errors import InputError
from autodebugger.web.archive import Archive, Followed, Shelf, status_in_journal
from autodebugger.web.command_line import command_for
from autodebugger.web.errors import BusyError, ConflictError
from autodebugger.web.run_process import RunProcess
from autodebugger.web.shapes import Delivery, NewRun, RunDetail, RunList, RunSummary, Setup, Status

WORKING: tuple[Status, ...] = ("running", "waiting")


class RunManager:
    """`program` starts a `Sitter`'s process. At most `max_runs` of those live at once.

    `repo` is for an incident that names none.
    """

    def __init__(
        self,
        archive: Archive,
        program: Sequence[str],
        setup: Callable[[], Setup],
        max_runs: int,
        repo: Path | None,
    ) -> None:
        self.archive = archive
        self.setup = setup
        self._program = program
        self._max_runs = max_runs
        self._repo = repo
        self._sitters: list[RunProcess] = []
        self._by_run: dict[str, RunProcess] = {}
        self._lock = threading.RLock()

    def search(self, query: str, limit: int) -> RunList:
        outlines, words = self.archive.outlines(), query.casefold().split()
        # Each summary costs a query, and the page asks every few seconds.
        runs = [self._listed(*outline) for outline in outlines[: None if words else limit]]
        found = [run for run in runs if all(word in _haystack(run) for word in words)]
        return RunList(total=len(found if words else outlines), runs=found[:limit])

    def describe(self, run: Followed) -> RunDetail:
        # The process is asked first, so that a run is never "finished" without its last events.
        sitter, status = self._sitter(run.id), self._own_status(run.id)
        found = run.catch_up()
        status = status or status_in_journal(run.events, run.shelf.workspace.repo)
        summary = _summary(run.shelf, found, status)
        outcome = found.outcome if found.finished else None
        return RunDetail(
            **dict(summary) | {"outcome": outcome, "seconds": round(found.seconds, 1)},
            events=len(run.events),
            error=found.finished.error if found.finished and status not in WORKING else "",
            patch=found.verdict.patch if found.verdict else None,
            question=sitter.question if sitter else None,
            steerable=sitter is not None,
            probes=sitter.probes if sitter else {},
            has_rounds=_has_rounds(found),
            pausing=bool(sitter and sitter.pausing),
            queued=sitter.queued if sitter else (),
        )

    def start(self, new: NewRun) -> Followed:
        if new.incident and self._repo and not new.repo:
            new = new.model_copy(update={"repo": str(self._repo)})
        sitter = self._seat(*command_for(new))
        sitter.wait_for_run()
        self._by_run[sitter.run_id] = sitter
        self.archive.add(sitter.repo)
        return self.archive.follow(sitter.run_id)

    def resume(self, run: Followed, message: str = "", *, with_model: bool = True) -> RunProcess:
        with self._lock:
            if self.describe(run).status in WORKING:
                raise ConflictError("The run is still going.")
            if idle := self._sitter(run.id):
                idle.stop()
                idle.wait_for_end()
            arguments = ["resume", f"--repo={run.shelf.workspace.repo}"]
            arguments += [f"--message={message}"] if message else []
            if not with_model:
                arguments.append("--model=none")
            elif _has_rounds(run.catch_up()):
                arguments.append("--pause")
            sitter = self._by_run[run.id] = self._seat([*arguments, "--", run.id], {})
            sitter.has_model = with_model
        sitter.wait_for_run()
        return sitter

    def steer(self, run: Followed) -> RunProcess:
        if sitter := self._sitter(run.id):
            return sitter
        if self.describe(run).status in WORKING:
            raise ConflictError("This run is steered where it was started, at its console.")
        raise ConflictError("The run is not going.")

    def comment(self, run: Followed, text: str) -> Delivery:
        sitter, state = self._sitter(run.id), self.describe(run)
        if sitter and state.question and state.question.kind != "approval":
            sitter.answer(state.question.id, text)
            return Delivery(taken_as="answer")
        if not text:
            raise InputError("The comment is empty.")
        has_model = state.model != "none" or state.tokens > 0
        if has_model and sitter and sitter.has_model:
            sitter.give(FollowUp(text))
        elif has_model and state.status not in WORKING:
            self.resume(run, text)
        else:
            journal = Journal(run.shelf.store, run.id, redactor_for(run.shelf.settings))
            journal.record(Message(role="user", text=text), USER)
            return Delivery(taken_as="note")
        return Delivery(taken_as="follow_up")

    def call(self, run: Followed, tool: str, **arguments: Any) -> "Future[Any]":
        """Have a finished run call a tool. Its process is started again if it has ended."""
        status = self.describe(run).status
        if status in WORKING:
            raise ConflictError("The run is at work.", "Wait for it, or stop it.")
        if status != "finished":
            raise ConflictError("The run did not finish.", "Resume it first.")
        sitter = self._sitter(run.id)
        if sitter is None or sitter.stopping:
            # A tool needs no key, and a panel that is resumed would debate again.
            sitter = self.resume(run, with_model=False)
        return sitter.give(CallTool(tool, arguments))

    def close(self) -> None:
        """End every run in order. Those at work are interrupted, and can be resumed."""
        for sitter in self._sitters:
            sitter.stop()
        for sitter in self._sitters:
            sitter.wait_for_end()
        self.archive.close()

    def _seat(self, arguments: Sequence[str], variables: Mapping[str, str]) -> RunProcess:
        with self._lock:
            self._sitters = [sitter for sitter in self._sitters if sitter.alive]
            seated = [sitter for sitter in self._sitters if sitter.working or not sitter.stopping]
            if len(seated) >= self._max_runs:
                idle = [sitter for sitter in seated if not sitter.working]
                if not idle:
                    raise BusyError(
                        f"As many runs are going as --max-runs allows ({self._max_runs}).",
                        "Wait for one, or stop it.",
                    )
                min(idle, key=lambda sitter: sitter.idle_since or 0).stop()
            self._sitters.append(RunProcess(self._program, arguments, variables))
            return self._sitters[-1]

    def _sitter(self, run_id: str) -> RunProcess | None:
        sitter = self._by_run.get(run_id)
        return sitter if sitter and sitter.alive else None

    def _own_status(self, run_id: str) -> Status | None:
        sitter = self._sitter(run_id)
        if sitter and sitter.working:
            return "waiting" if sitter.question else "running"
        return None

    def _listed(self, shelf: Shelf, outline: list[Event]) -> RunSummary:
        run_id, repo = outline[0].run_id, shelf.workspace.repo
        ends = [event for event in outline if event.event_type == RunFinished.TYPE]
        tail = shelf.store.events(run_id, after=int(ends[-1].id[1:]) - 1) if ends else outline[:1]
        status = self._own_status(run_id) or status_in_journal(tail, repo)
        return _summary(shelf, Findings.of(outline), status)


def _summary(shelf: Shelf, found: Findings, status: Status) -> RunSummary:
    spent, finished = found.spending, found.finished
    return RunSummary(
        id=found.run_id,
        title=found.title.encode(errors="replace").decode(),
        command=found.started.command,
        status=status,
        outcome=finished.outcome if finished else None,
        model=found.started.model,
        repo=str(shelf.workspace.repo),
        url=found.started.url,
        started=found.began,
        seconds=finished.seconds if finished else None,
        cost=spent.known_cost if spent.priced else None,
        tokens=spent.input + spent.output,
    )


def _has_rounds(found: Findings) -> bool:
    return found.started.leader == PANEL


def _haystack(run: RunSummary) -> str:
    outcome = (run.outcome or "").replace("_", " ") if run.status == "finished" else ""
    fields = (run.id, run.title, run.command, run.status, outcome, run.model, run.repo, run.url)
    return " ".join(fields).casefold()
