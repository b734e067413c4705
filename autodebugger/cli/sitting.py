"""One sitting with a run: the work, its findings, the commit, the prompt, and a clean end."""

from collections.abc import Callable
from contextlib import suppress

from rich.text import Text

from autodebugger.cli import asking
from autodebugger.cli.choices import Choices
from autodebugger.cli.failures import INTERRUPTED, explain
from autodebugger.cli.findings import show_findings, show_outcome
from autodebugger.cli.interrupts import interruptible, undisturbed
from autodebugger.cli.options import Format
from autodebugger.cli.output import print_json, terminal
from autodebugger.cli.progress import watching
from autodebugger.errors import CommitError
from autodebugger.investigation.memory.writer import keep_files
from autodebugger.investigation.result import Result, finish_run
from autodebugger.journal.findings import Findings
from autodebugger.tools.dispatch import dispatch
from autodebugger.tools.run import Permission, Run


class Sitting:
    """However it ends, our probes and replicas go, and the run is saved."""

    def __init__(
        self, run: Run, choices: Choices, converse: Callable[[str], None] | None = None
    ) -> None:
        self._run = run
        self._choices = choices
        self._converse = converse
        self._as_json = choices.format is Format.JSON
        self._progress = terminal(stderr=True)
        self._out = self._progress if self._as_json else terminal()
        self._worked = self._shown = self._summed_up = False
        self._error = ""
        self._status: int | None = None
        self._saved: tuple[int, Result] | None = None
        if asking.remote:
            asking.remote.join(run)

    def hold(self, work: Callable[[], None]) -> int:
        """Return the exit status."""
        keep_files(self._run)
        with interruptible():
            try:
                with watching(self._progress, self._run.journal):
                    work()
                self._worked = True
                self._show_findings()
                self._deliver()
                self._take_follow_ups()
            except KeyboardInterrupt:
                self._status = INTERRUPTED
            except Exception as error:
                self._fail(error)
            with undisturbed():
                result = self._close()
        # After a hang-up there is no terminal to write to, and the run is saved already.
        with suppress(OSError):
            self._sum_up(result)
        return int(result.outcome != "fixed") if self._status is None else self._status

    @property
    def _found(self) -> Findings:
        return Findings.of(self._run.journal.events)

    def _show_findings(self) -> None:
        if not self._shown and (self._choices.asks or not self._as_json):
            self._shown = True
            show_findings(self._out, self._found, self._run)

    def _deliver(self) -> None:
        """Commit, apply and push, as far as the flags or the person at the terminal say."""
        choices, found = self._choices, self._found
        if found.verdict is None:
            if choices.commit or choices.apply:
                what = "commit" if choices.commit else "apply"
                self._progress.print(f"\nThere is no patch to {what}.")
            return
        patch = {"patch": found.verdict.patch}
        commit = choices.commit
        if not (commit or choices.apply or found.commit) and choices.asks and not asking.remote:
            self._out.print()
            what = "fix" if found.outcome == "fixed" else "proposed fix"
            commit = self._run.approve("write", f"Commit this {what} on a new branch?")
        if commit and not found.commit:
            try:
                self._act("write", "commit_patch", patch)
            except CommitError as error:
                self._error = self._run.redactor.text(explain(error)[0])
        if choices.apply:
            self._act("apply", "apply_patch", patch)
            self._progress.print("\nThe patch is in the working tree.")
        if choices.push and (made := self._found.commit):
            self._act("push", "push_branch", {})
            self._progress.print(f"\nPushed {made.branch}.")

    def _act(self, permission: Permission, tool: str, arguments: dict[str, str]) -> None:
        run = self._run
        verdicts = [event.id for event in run.journal.events if event.event_type == "verdict"]
        with run.allowing(permission), watching(self._progress, run.journal, brief=True):
            dispatch(run, tool, arguments, parents=verdicts[-1:])

    def _take_follow_ups(self) -> None:
        if self._choices.takes_follow_ups:
            from autodebugger.cli.console import take_commands

            self._sum_up(self._save())
            take_commands(self._run, self._out, self._converse)

    def _fail(self, error: Exception) -> None:
        message, self._status = explain(error, self._run.redactor)
        self._error, self._summed_up = self._run.redactor.text(message), False

    def _close(self) -> Result:
        try:
            with watching(self._progress, self._run.journal, brief=True):
                self._run.close()
        except Exception as error:
            if self._status is None:
                self._fail(error)
        return self._save()

    def _save(self) -> Result:
        events = self._run.journal.events
        if self._saved is None or self._saved[0] != len(events):
            interrupted = self._status == INTERRUPTED and not self._worked
            result = finish_run(self._run, interrupted=interrupted, error=self._error)
            self._saved = len(events), result
        return self._saved[1]

    def _sum_up(self, result: Result) -> None:
        if self._summed_up:
            self._out.print(f"Saved. `autodebugger show {result.run}` shows it.", style="dim")
            return
        self._summed_up = True
        self._show_findings()
        if self._as_json:
            print_json(result.model_dump(mode="json"))
        elif self._worked or self._found.suspects or not self._error:
            show_outcome(self._out, self._found, result)
        if self._error:
            self._progress.print(Text(f"error: {self._error}"), soft_wrap=True)
