"""Ctrl-C, SIGTERM and SIGHUP all stop a run the same way, and none cuts its clean-up short."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

_STOPS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_CANCEL: int = getattr(signal, "SIGUSR1", None) or vars(signal)["SIGBREAK"]
_AFTER_FINALIZER = 0.05
PATIENCE = 3
"""So many signals during a clean-up end it after all."""


class Terminated(KeyboardInterrupt):
    """Asked to end by a signal. Unlike Ctrl-C, it means the whole run and not one turn of it."""


class Cancelled(KeyboardInterrupt):
    """Ends one piece of work, and not the process."""

    def __init__(self, cancellation: "Cancellation") -> None:
        super().__init__()
        self.cancellation = cancellation


class Cancellation:
    """Lets another thread end one piece of the main thread's work, as Ctrl-C would."""

    def __init__(self) -> None:
        self.requested = False
        self.is_due = False
        """Whether the work is going on, and has not been interrupted yet."""

    def request(self) -> None:
        self.requested = True
        if self.is_due:
            signal_main_thread(_CANCEL)
            # A clean-up lets the signal pass, so it comes until it has struck.
            later = threading.Timer(_AFTER_FINALIZER, self.request)
            later.daemon = True
            later.start()

    def run(self, work: Callable[[], T]) -> T | None:
        """On the main thread, inside `interruptible`. Returns `None` if it was cancelled."""
        signal.signal(_CANCEL, self._strike)
        with suppress(Cancelled):
            try:
                self.is_due = True
                return None if self.requested else work()
            finally:
                self.is_due = False
        return None

    def _strike(self, number: int, frame: FrameType | None) -> None:
        if self.requested and self.is_due and signal.getsignal(signal.SIGINT) is _stop:
            self.is_due = False
            raise Cancelled(self)


@contextmanager
def interruptible() -> Iterator[None]:
    """Inside the block, each of the signals raises `KeyboardInterrupt`."""

    def again(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops an exception that is raised inside a finalizer, so the signal is sent anew.
        if not isinstance(lost.exc_value, KeyboardInterrupt):
            report(lost)
            return
        number = signal.SIGTERM if isinstance(lost.exc_value, Terminated) else signal.SIGINT
        later = threading.Timer(_AFTER_FINALIZER, signal_main_thread, [number])
        if isinstance(lost.exc_value, Cancelled):
            cancellation = lost.exc_value.cancellation
            cancellation.is_due = True
            later = threading.Timer(_AFTER_FINALIZER, cancellation.request)
        later.daemon = True
        later.start()

    report, sys.unraisablehook = sys.unraisablehook, again
    try:
        with _handled_by(_stop):
            yield
    finally:
        sys.unraisablehook = report


def signal_main_thread(number: int) -> None:
    """From any thread: stop the work as that signal would."""
    if hasattr(signal, "pthread_kill"):  # This one also ends a blocking call.
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        _thread.interrupt_main(signal.Signals(number))


@contextmanager
def undisturbed() -> Iterator[list[int]]:
    """Let a clean-up finish, and list the signals that came.

    Outside `interruptible` the signals are a host's, and stay so.
    """
    came: list[int] = []

    def defer(number: int, frame: FrameType | None) -> None:
        came.append(number)
        if len(came) >= PATIENCE:
            raise Terminated

    is_main = threading.current_thread() is threading.main_thread()
    are_ours = is_main and signal.getsignal(signal.SIGINT) is _stop
    with _handled_by(defer) if are_ours else nullcontext():
        yield came


@contextmanager
def in_one_piece() -> Iterator[None]:
    """A signal that comes inside the block acts after it."""
    with undisturbed() as came:
        yield
    if came:
        _stop(came[-1], None)


def _stop(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt if number == signal.SIGINT else Terminated


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in _STOPS}
    # `nohup` ignores SIGHUP on purpose. A shell ignores SIGINT for any job that it starts with
    # `&`, where `kill -INT` is still meant to work.
    ours = [n for n in _STOPS if n == signal.SIGINT or before[n] is not signal.SIG_IGN]
    for number in ours:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, before[number])
