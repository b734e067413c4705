"""A sitting whose person is at the web page: any command, in a process that `web` started.

Each line of standard input is an order, and each line of standard output a notice, both as JSON.
`web/run_process.py` is the other end. The end of input ends the run as SIGTERM does.
"""

import json
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, Literal, TextIO

from autodebugger.cli import main
from autodebugger.investigation.result import finish_run
from autodebugger.jobs.failures import explain
from autodebugger.jobs.front_end import Converse, Ending, FrontEnd
from autodebugger.journal.agent_names import USER
from autodebugger.journal.facts import Message
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.interrupts import signal_main_thread
from autodebugger.tools.dispatch import dispatch

IDLE_SECONDS = 900
"""How long a finished run keeps its probes, its replicas and a demo's service for the page."""


class WebPage(FrontEnd):
    """It is shown nothing from here, since it reads the journal itself."""

    via = "web page"
    has_commit_button = True

    def __init__(self, orders: TextIO, notices: TextIO) -> None:
        self._orders = orders
        self._notices = notices
        self._answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._tasks: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._asking = threading.Lock()
        self._writing = threading.Lock()
        self._run: Run | None = None

    @property
    def can_answer(self) -> bool:
        return True

    def confirm(self, question: str) -> bool:
        return self._put("approval", question) == "yes"

    def ask(self, question: str) -> str:
        return self._put("question", question)

    def ask_between_rounds(self, question: str) -> str:
        """The page lets it pass, unless its person has pressed Pause."""
        return self._put("pause", question)

    def introduce(self, run: Run, title: str, *about: str) -> None:
        self._run = run
        self._notify(run=run.id, repo=str(run.workspace.repo))

    def sum_up(self, session: DebugSession, ending: Ending) -> None:
        if ending.result.error:  # For a follow-up that still waits for its answer.
            print(f"error: {ending.result.error}", file=sys.stderr)

    def takes_follow_ups(self, *, asks: bool) -> bool:
        return True

    def take_follow_ups(self, session: DebugSession, converse: Converse | None) -> None:
        run = session.run
        while True:
            self._notify(idle=True)
            try:
                task = self._tasks.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                return
            self._notify(idle=False)
            try:
                done = {"output": _carry_out(session, task, converse)}
            except Exception as error:
                done = {"error": run.redactor.text(explain(error, run.redactor))}
                if "say" in task:
                    run.say(done["error"], warning=True)
            finish_run(run)
            self._notify(done=task["id"], **done)

    def listen(self) -> None:
        for line in self._orders:
            order = json.loads(line)
            if "answer" in order:
                self._answers.put(order["answer"])
            else:
                self._tasks.put(order)
        signal_main_thread(signal.SIGTERM)
        # Collectors' threads may be waiting for answers, and no signal reaches those.
        self._answers.put(None)

    def _put(self, kind: Literal["approval", "question", "pause"], question: str) -> str:
        if self._run is None:
            # The page has no run to show the question in; it is asked where `web` was started.
            print(f"warning: not agreed to: {question}", file=sys.stderr)
            return ""
        with self._asking:
            self._notify(question=self._run.redactor.text(question), kind=kind)
            if (answer := self._answers.get()) is None:
                self._answers.put(None)  # The run was stopped, for later questions too.
            return answer or ""

    def _notify(self, **notice: object) -> None:
        with self._writing, suppress(OSError):
            print(json.dumps(notice), file=self._notices, flush=True)


def _carry_out(session: DebugSession, task: dict[str, Any], converse: Converse | None) -> Any:
    if "tool" in task:
        # The button was the yes. A request that may change data is still asked about.
        with session.run.allowing("write"):
            return dispatch(session, task["tool"], task["arguments"], agent=USER).output
    if converse:
        converse(task["say"])
    else:
        session.run.journal.record(Message(role="user", text=task["say"]), USER)
    return None


def _sit() -> None:
    orders = os.fdopen(os.dup(0), encoding="ascii")
    notices = os.fdopen(os.dup(1), "w", encoding="ascii")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    # The arguments come this way because they may hold a credential, which `ps` would show.
    sys.argv[1:] = json.loads(orders.readline())["arguments"]
    page = WebPage(orders, notices)
    threading.Thread(target=page.listen, daemon=True).start()
    main(page)


if __name__ == "__main__":
    _sit()
