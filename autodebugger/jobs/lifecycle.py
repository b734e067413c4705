"""One sitting with a run: the work, its findings, the commit, the follow-ups, and a clean end."""

from collections.abc import Callable

from autodebugger.investigation.memory.writer import keep_files
from autodebugger.investigation.result import Result, finish_run
from autodebugger.jobs.failures import explain, understood
from autodebugger.jobs.front_end import Converse, Ending
from autodebugger.jobs.options import Options
from autodebugger.journal.facts import Verdict
from autodebugger.journal.findings import Findings
from autodebugger.journal.presence import withdraw_presence
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Permission
from autodebugger.support.errors import CommitError
from autodebugger.support.interrupts import undisturbed
from autodebugger.tools.dispatch import dispatch


class JobSession:
    """However it ends, our probes and replicas go, and the run is saved."""

    def __init__(
        self, session: DebugSession, choices: Options, converse: Converse | None = None
    ) -> None:
        self._session = session
        self._choices = choices
        self._audience = choices.audience
        self._converse = converse
        self._worked = False
        self._failure: BaseException | None = None
        self._error = ""
        self._saved: tuple[tuple[int, str], Result] | None = None

    def hold(self, work: Callable[[], None]) -> Ending:
        session, audience = self._session, self._audience
        run = session.run
        keep_files(run)
        try:
            with audience.watching(run):
                work()
            self._worked = True
            audience.show_findings(session)
            self._deliver()
            if self._choices.takes_follow_ups:
                audience.sum_up(session, self._save())
                audience.take_follow_ups(session, self._converse)
        except Exception as error:
            self._fail(error)
        except BaseException as stop:  # Ctrl-C, or the `sys.exit` of a host's signal handler.
            self._failure = stop
        with undisturbed():
            try:
                ending = self._close()
            finally:  # The process may be a host's, which lives on.
                withdraw_presence(run.workspace.repo, run.id)
                run.journal.close()
        audience.sum_up(session, ending)
        return ending

    @property
    def _found(self) -> Findings:
        return Findings.of(self._session.run.journal.events)

    def _deliver(self) -> None:
        """Commit, apply and push, as far as the user has said or now says."""
        choices, found = self._choices, self._found
        if found.verdict is None:
            if choices.commit or choices.apply:
                what = "commit" if choices.commit else "apply"
                self._audience.tell(f"There is no patch to {what}.")
            return
        patch = {"patch": found.verdict.patch}
        if not found.commit and (choices.commit or self._wants_commit(found)):
            try:
                self._act("write", "commit_patch", patch)
            except CommitError as error:
                self._error = self._session.run.redactor.text(explain(error))
        if choices.apply:
            self._act("apply", "apply_patch", patch)
            self._audience.tell("The patch is in the working tree.")
        if choices.push and (made := self._found.commit):
            self._act("push", "push_branch", {})
            self._audience.tell(f"Pushed {made.branch}.")

    def _wants_commit(self, found: Findings) -> bool:
        if self._choices.apply or not self._choices.asks or self._audience.has_commit_button:
            return False
        what = "fix" if found.outcome == "fixed" else "proposed fix"
        self._audience.tell("")
        return self._session.run.approve("write", f"Commit this {what} on a new branch?")

    def _act(self, permission: Permission, tool: str, arguments: dict[str, str]) -> None:
        session = self._session
        run = session.run
        verdicts = [event.id for event in run.journal.events if event.event_type == Verdict.TYPE]
        with run.allowing(permission), self._audience.watching(run, brief=True):
            dispatch(session, tool, arguments, parents=verdicts[-1:])

    def _fail(self, error: Exception) -> None:
        self._failure = understood(error)
        self._error = self._session.run.redactor.text(explain(error, self._session.run.redactor))

    def _close(self) -> Ending:
        try:
            with self._audience.watching(self._session.run, brief=True):
                self._session.close()
        except Exception as error:
            if self._failure is None:
                self._fail(error)
        return self._save()

    def _save(self) -> Ending:
        events = self._session.run.journal.events
        if self._saved is None or self._saved[0] != (len(events), self._error):
            interrupted = not self._worked and not isinstance(self._failure, Exception)
            result = finish_run(self._session.run, interrupted=interrupted, error=self._error)
            self._saved = (len(events), self._error), result
        return Ending(self._saved[1], self._worked, self._failure)
