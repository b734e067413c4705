"""The loop that answers a replica's system calls."""

import errno
import threading
from queue import SimpleQueue

from ..inside.plan import Plan
from . import files, network, processes, seccomp

_SCOPES_SIGNALS = 6


class Supervisor:
    """Make it in one thread, and `adopt` another: a thread cannot answer its own calls."""

    def __init__(self, plan: str) -> None:
        self._plan = Plan.load(plan)
        signals = processes.SIGNALS if self._plan.landlock < _SCOPES_SIGNALS else ()
        self._deciders = {
            **dict.fromkeys(files.CALLS, files.decide),
            **dict.fromkeys(network.CALLS, network.decide),
            **dict.fromkeys((*signals, *processes.SYSTEM_V), processes.decide),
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
