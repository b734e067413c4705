"""The loop that answers a replica's system calls."""

import errno
import threading
from queue import SimpleQueue

from ..inside.plan import Plan
from . import file_calls, process_calls, seccomp, socket_calls

_SCOPES_SIGNALS = 6


class CallSupervisor:
    """Make it in one thread, and `adopt` another: a thread cannot answer its own calls."""

    def __init__(self, plan: str) -> None:
        self._plan = Plan.load(plan)
        signals = process_calls.SIGNALS if self._plan.landlock < _SCOPES_SIGNALS else ()
        self._deciders = {
            **dict.fromkeys(file_calls.CALLS, file_calls.decide),
            **dict.fromkeys(socket_calls.CALLS, socket_calls.decide),
            **dict.fromkeys((*signals, *process_calls.SYSTEM_V), process_calls.decide),
        }
        self._listener: SimpleQueue[int] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def adopt(self) -> None:
        """Supervise the calling thread, and all that it starts."""
        self._listener.put(seccomp.install(self._deciders))

    def _serve(self) -> None:
        for call in seccomp.calls(self._listener.get()):
            try:
                self._deciders[call.name](self._plan, call)
            except Exception as error:  # What we cannot judge fails, and the next call is answered.
                call.fail(getattr(error, "errno", None) or errno.EACCES)
