"""A sitting whose person is at the web page: any command, in a process that `web` started.

Each line of standard input is an order, and each line of standard output a notice, both as JSON.
`web/sitter.py` is the other end. The end of input ends the run as SIGTERM does.
"""

import _thread
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from autodebugger.cli import asking, main
from autodebugger.cli.failures import explain

if TYPE_CHECKING:
    from autodebugger.tools.run import Run

IDLE_SECONDS = 900
"""How long a finished run keeps its probes, its replicas and a demo's service for the page."""


class Remote:
    def __init__(self, orders: TextIO, notices: TextIO) -> None:
        self._orders = orders
        self._notices = notices
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._tasks: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._asking = threading.Lock()
        self._writing = threading.Lock()
        self._run: Run | None = None

    def join(self, run: "Run") -> None:
        self._run = run
        self._tell(run=run.id, repo=str(run.workspace.repo))

    def ask(self, kind: asking.Kind, question: str) -> str:
        if self._run is None:
            # The page has no run to show the question in; it is asked where `web` was started.
            print(f"warning: not agreed to: {question}", file=sys.stderr)
            return ""
        with self._asking:
            self._tell(question=self._run.redactor.text(question), kind=kind)
            return self._answers.get()

    def take_commands(self, run: "Run", converse: Callable[[str], None] | None) -> None:
        from autodebugger.investigation.result import finish_run

        while True:
            self._tell(idle=True)
            try:
                task = self._tasks.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                return
            self._tell(idle=False)
            try:
                done = {"output": _carry_out(run, task, converse)}
            except Exception as error:
                done = {"error": run.redactor.text(explain(error, run.redactor)[0])}
                if "say" in task:
                    run.say(done["error"], warning=True)
            finish_run(run)
            self._tell(done=task["id"], **done)

    def listen(self) -> None:
        for line in self._orders:
            order = json.loads(line)
            if "answer" in order:
                self._answers.put(order["answer"])
            else:
                self._tasks.put(order)
        if sys.platform == "win32":
            _thread.interrupt_main(signal.SIGTERM)
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        # A collector's thread may be waiting for an answer, and no signal reaches that.
        self._answers.put("")

    def _tell(self, **notice: object) -> None:
        with self._writing, suppress(OSError):
            print(json.dumps(notice), file=self._notices, flush=True)


def _carry_out(run: "Run", task: dict[str, Any], converse: Callable[[str], None] | None) -> Any:
    from autodebugger.cli.console.desk import USER
    from autodebugger.journal.facts import Message
    from autodebugger.tools.dispatch import dispatch

    if "tool" in task:
        # The button was the yes. A request that may change data is still asked about.
        with run.allowing("write"):
            return dispatch(run, task["tool"], task["arguments"], agent=USER).output
    if converse:
        converse(task["say"])
    else:
        run.journal.record(Message(role="user", text=task["say"]), USER)
    return None


def _sit() -> None:
    orders = os.fdopen(os.dup(0), encoding="ascii")
    notices = os.fdopen(os.dup(1), "w", encoding="ascii")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    # The arguments come this way because they may hold a credential, which `ps` would show.
    sys.argv[1:] = json.loads(orders.readline())["arguments"]
    asking.remote = remote = Remote(orders, notices)
    threading.Thread(target=remote.listen, daemon=True).start()
    main()


if __name__ == "__main__":
    _sit()
