"""A job inside somebody else's program, whose signals, streams and event loop stay its own."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from autodebugger.investigation.result import Result
from autodebugger.jobs.failures import understood
from autodebugger.jobs.front_end import Ending, FrontEnd
from autodebugger.journal.events import Event
from autodebugger.journal.facts import Progress
from autodebugger.session.run import Run
from autodebugger.support.errors import AutoDebuggerError, CommitError
from autodebugger.support.plaintext import one_line

_ONE_AT_A_TIME = threading.RLock()
"""jedi keeps its caches in its modules, and a search takes every core anyway."""

log = logging.getLogger("autodebugger")


class Log(FrontEnd):
    """Progress goes to the logger, and nobody is asked anything."""

    via = "Python"

    def introduce(self, run: Run, title: str, *about: str) -> None:
        self.tell(run.redactor.text(" ".join([f"Run {run.id}:", title, *about])))

    def tell(self, text: str) -> None:
        log.info("%s", one_line(text))

    @contextmanager
    def watching(self, run: Run, *, brief: bool = False) -> Iterator[None]:
        def relay(event: Event) -> None:
            if event.event_type == Progress.TYPE:
                level = logging.WARNING if event.payload["warning"] else logging.INFO
                log.log(level, "%s", one_line(event.payload["text"]))

        run.journal.listeners.append(relay)
        try:
            yield
        finally:
            run.journal.listeners.remove(relay)


def hosted(job: Callable[[], Ending]) -> Result:
    """Do the job, and raise what stopped it. A patch that was not delivered is still a result."""
    with _ONE_AT_A_TIME, _event_loop_set_aside():
        try:
            ending = job()
        except OSError as error:
            if (known := understood(error)) is error:
                raise
            raise known from error
    if ending.failure is None or isinstance(ending.failure, CommitError):
        return ending.result
    if isinstance(ending.failure, AutoDebuggerError):
        ending.failure.run = ending.result.run
    raise ending.failure


@contextmanager
def _event_loop_set_aside() -> Iterator[None]:
    """A model's client runs a loop of its own, which asyncio refuses inside a running one.

    The caller's loop stands still during a blocking call in any case. A second thread would get
    round the refusal too, but Ctrl-C in a notebook would then not reach the job.
    """
    running = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
